#![no_main]
ferroflow_fuzz::fuzz!(ferroflow_cli::fuzzing::table);

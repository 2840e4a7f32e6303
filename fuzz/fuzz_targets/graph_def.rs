#![no_main]
ferroflow_fuzz::fuzz!(graph_def);

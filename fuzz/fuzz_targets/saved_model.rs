#![no_main]
ferroflow_fuzz::fuzz!(saved_model);

#![no_main]
ferroflow_fuzz::fuzz!(checkpoint_objects);

#![no_main]
ferroflow_fuzz::fuzz!(keras_shards);

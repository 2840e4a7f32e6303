#![no_main]
ferroflow_fuzz::fuzz!(fast_tokenizer);

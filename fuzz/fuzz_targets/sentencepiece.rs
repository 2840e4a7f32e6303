#![no_main]
ferroflow_fuzz::fuzz!(sentencepiece);

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    artifactr_fuzz::ag_ui(input);
});

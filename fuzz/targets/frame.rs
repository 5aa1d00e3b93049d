#![no_main]

libfuzzer_sys::fuzz_target!(|input: &str| {
    artifactr_fuzz::frame(input);
});

"""Made-up surveys whose true counts are known, for the demo, tests and benchmarks."""

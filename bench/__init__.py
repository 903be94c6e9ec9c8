"""fastnn's benchmarks. docs/performance.md describes them and holds their results."""

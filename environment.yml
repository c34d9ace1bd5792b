# Everything that the build and the tests need, for machines without root. See docs/clusters.md.
name: distop
channels: [conda-forge]
dependencies:
  - cxx-compiler
  - c-compiler
  - cmake
  - ninja
  - openmpi
  - onednn
  - openblas
  - cli11
  - nlohmann_json
  - spdlog
  - fmt
  - gtest
  - python
  - numpy
  - jsonschema

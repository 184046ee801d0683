# Everything that builds and checks regraft. The Python test tools are in tests/requirements.txt.
name: regraft
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15
  - cmake>=3.28
  - ninja
  - ccache
  - libonnx=1.22
  - libprotobuf
  - libboost-headers
  - nlohmann_json
  - eigen
  - cli11
  - xxhash
  - gtest
  - gmock
  - clang-tools=22
  - python=3.12
  - pip

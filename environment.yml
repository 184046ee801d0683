# Everything that builds and checks regraft. The Python test tools are in tests/requirements.txt.
name: regraft
channels:
  - conda-forge
  - nodefaults
dependencies:
  - gxx=15
  - cmake>=4
  - ninja
  - ccache
  - libonnx=1.22
  - libprotobuf
  - libboost-headers
  - nlohmann_json
  - eigen
  - cli11
  - pugixml
  - libzip
  - openssl
  - mimalloc
  - nanobind
  - patchelf
  - time
  - gtest
  - gmock
  - clang-tools=22
  - clang-22  # for the built-in headers that clang-tidy needs
  - python=3.12
  - numpy=2.4.6  # for Python plugins
  - pip

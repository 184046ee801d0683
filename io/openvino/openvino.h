#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "regraft/core/model.h"
#include "regraft/core/target.h"

// OpenVINO IR, as formats.cpp sees it. docs/openvino.md says what is kept.
namespace regraft::openvino {

// The .bin that goes with an .xml.
std::string weights_path(const std::string& path);

Model read(std::string_view text, const std::string& path);
// Returns the size of both files.
uint64_t write(const Model& model, const std::string& path);

// IR has no optional inputs: each one that has a default becomes that constant.
Model with_defaults_frozen(const Model& model);

std::unique_ptr<Target> make_target();

}  // namespace regraft::openvino

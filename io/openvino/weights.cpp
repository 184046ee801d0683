#include "regraft/io/openvino/weights.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "regraft/core/error.h"
#include "regraft/io/input_file.h"
#include "regraft/io/openvino/openvino.h"

namespace regraft::openvino {
namespace {

// Strings are stored as their number, the place where each begins, the place where the last ends, and their text.
Tensor unpack_strings(std::string_view packed, Ints shape) {
  const auto count = static_cast<size_t>(element_count(shape));
  if (count == 0) return Tensor::from_strings(std::move(shape), {});
  const auto word = [&](size_t index) {
    return load_bits(std::as_bytes(std::span(packed)).data(), 32, static_cast<int64_t>(index));
  };
  require(count + 2 <= packed.size() / sizeof(int32_t) && word(0) == count, "it does not hold {} strings", count);
  const std::string_view text = packed.substr((count + 2) * sizeof(int32_t));
  std::vector<std::string> strings;
  for (size_t k = 1; k <= count; ++k) {
    require(word(k) <= word(k + 1) && word(k + 1) <= text.size(), "string {} lies outside its data", k - 1);
    strings.emplace_back(text.substr(word(k), word(k + 1) - word(k)));
  }
  return Tensor::from_strings(std::move(shape), std::move(strings));
}

void pack_strings(const Tensor& tensor, Rope& into) {
  require(std::in_range<int32_t>(tensor.byte_size()), "its strings are over 2 GB");
  std::vector<int32_t> words{static_cast<int32_t>(tensor.count()), 0};
  for (const std::string& text : tensor.strings()) words.push_back(words.back() + static_cast<int32_t>(text.size()));
  into.append(Tensor::of({std::ssize(words)}, words));
  for (const std::string& text : tensor.strings()) into.append(text);
}

}  // namespace

Tensor WeightSource::read(ElementType type, Ints shape, Extent extent) {
  const auto [offset, size] = extent;
  require(offset >= 0 && size >= 0, "its offset and size cannot be negative");
  if (type != ElementType::String) {
    const size_t needed = byte_size_of(type, shape);
    require(std::cmp_less_equal(needed, size), "its type and shape take {} bytes, but its size is {}", needed, size);
    if (needed == 0) return TensorBuffer(type, std::move(shape)).finish();
  }
  if (!file_) file_ = open_weights(locate_weights(model_, std::filesystem::path(weights_path(model_)).filename()));
  const uint64_t end = static_cast<uint64_t>(offset) + static_cast<uint64_t>(size);
  require(end <= file_->size(), "its data ends at byte {}, but {} has only {}", end, weights_path(model_),
          file_->size());
  if (type == ElementType::String) {
    std::string packed(size, '\0');
    file_->read(offset, std::as_writable_bytes(std::span(packed)));
    return unpack_strings(packed, std::move(shape));
  }
  return Tensor::mapped(type, std::move(shape), {file_, static_cast<uint64_t>(offset)});
}

Extent WeightSink::store(const Tensor& tensor) {
  const Tensor flat = tensor.reshaped({tensor.count()});
  auto& entry = stored_.place(flat, [&](const auto& other) { return other.first != flat; });
  if (entry) return entry->second;
  // OpenVINO maps the file and computes on it in place.
  constexpr size_t kCacheLine = 64;
  const bool is_text = tensor.type() == ElementType::String;
  const size_t unit = is_text ? sizeof(int32_t) : std::max(bit_width(tensor.type()) / 8, 1);
  contents_.pad(tensor.byte_size() >= 16 * kCacheLine ? kCacheLine : unit);
  const uint64_t offset = contents_.size();
  if (is_text) {
    pack_strings(tensor, contents_);
  } else {
    contents_.append(tensor);
  }
  return entry.emplace(flat, Extent{static_cast<int64_t>(offset), static_cast<int64_t>(contents_.size() - offset)})
      .second;
}

}  // namespace regraft::openvino

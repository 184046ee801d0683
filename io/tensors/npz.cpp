#include "regraft/io/tensors/npz.h"

#include <deque>
#include <memory>

#include <zip.h>

#include "regraft/core/error.h"
#include "regraft/io/tensors/npy.h"

namespace regraft {
namespace {

template <class T, auto Release>
using ZipHandle = std::unique_ptr<T, decltype([](T* handle) { Release(handle); })>;
using ZipSource = ZipHandle<zip_source_t, zip_source_free>;
using ZipArchive = ZipHandle<zip_t, zip_discard>;

constexpr std::string_view kMemberExtension = ".npy";

ZipArchive open_archive(const ZipSource& source, int flags) {
  if (!source) throw std::bad_alloc();
  zip_error_t error;
  zip_error_init(&error);
  ZipArchive archive(zip_open_from_source(source.get(), flags, &error));
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  require(archive, "this is not a whole .npz archive ({})", cause);
  // The archive has taken over the caller's reference.
  zip_source_keep(source.get());
  return archive;
}

// The size that an archive states is not trusted, so memory grows only with what is really there.
template <class Read>
std::string read_to_end(const Read& read) {
  constexpr size_t kStep = size_t{1} << 16;
  std::string bytes;
  for (size_t got = kStep; got > 0;) {
    const size_t size = bytes.size();
    bytes.resize(size + kStep);
    got = read(&bytes[size], kStep);
    bytes.resize(size + got);
  }
  return bytes;
}

Tensor read_member(zip_t* archive, const zip_stat_t& member) {
  // These two, which are all that NumPy writes, expand about a thousand times at most.
  require(member.comp_method == ZIP_CM_STORE || member.comp_method == ZIP_CM_DEFLATE, "its compression is not NumPy's");
  const ZipHandle<zip_file_t, zip_fclose> file(zip_fopen_index(archive, member.index, 0));
  if (!file) fail("{}", zip_strerror(archive));
  return parse_npy(read_to_end([&](char* into, size_t most) {
    const zip_int64_t got = zip_fread(file.get(), into, most);
    if (got < 0) fail("{}", zip_file_strerror(file.get()));
    return static_cast<size_t>(got);
  }));
}

std::vector<std::pair<std::string, Tensor>> members_for(std::span<const NamedData> values) {
  std::vector<std::pair<std::string, Tensor>> members;
  for (const auto& [name, data, is_optional] : values) {
    if (const auto* tensor = std::get_if<Tensor>(&data)) members.emplace_back(name, *tensor);
    const auto* sequence = std::get_if<Sequence>(&data);
    if (!sequence) continue;
    if (sequence->items.empty()) members.emplace_back(name, Tensor());
    for (size_t k = 0; k < sequence->items.size(); ++k)
      members.emplace_back(str("{}[{}]", name, k), sequence->items[k]);
  }
  return members;
}

}  // namespace

std::vector<NamedData> parse_npz(std::string_view bytes) {
  require(!bytes.empty(), "it is empty");
  const ZipSource source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr));
  const ZipArchive archive = open_archive(source, ZIP_RDONLY);
  std::vector<NamedData> values;
  uint64_t packed_bytes = 0;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive.get(), 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), index, 0, &member) != 0) fail("{}", zip_strerror(archive.get()));
    require(member.comp_size <= bytes.size() - packed_bytes, "its members are larger than the archive");
    packed_bytes += member.comp_size;
    std::string_view name = member.name;
    if (name.ends_with(kMemberExtension)) name.remove_suffix(kMemberExtension.size());
    try {
      values.push_back({std::string(name), read_member(archive.get(), member)});
    } catch (const Error& error) {
      fail("member '{}': {}", name, error.what());
    }
  }
  return values;
}

std::string to_npz(std::span<const NamedData> values) {
  const ZipSource sink(zip_source_buffer_create(nullptr, 0, 0, nullptr));
  // The archive reads them when it is closed.
  std::deque<std::string> contents;
  ZipArchive archive = open_archive(sink, ZIP_TRUNCATE);
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const auto& [name, tensor] : members_for(values)) {
    const std::string& bytes = contents.emplace_back(to_npy(tensor));
    ZipSource source(zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0));
    const std::string file = str("{}{}", name, kMemberExtension);
    const zip_int64_t index = zip_file_add(archive.get(), file.c_str(), source.get(), ZIP_FL_ENC_GUESS);
    if (index < 0) fail("member '{}': {}", name, zip_strerror(archive.get()));
    std::ignore = source.release();
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
    // The same values give the same bytes.
    constexpr zip_uint16_t kFirstDayOf1980 = 0x21;
    zip_file_set_dostime(archive.get(), index, 0, kFirstDayOf1980, 0);
  }
  if (zip_close(archive.get()) != 0) fail("{}", zip_strerror(archive.get()));
  std::ignore = archive.release();

  require(zip_source_open(sink.get()) == 0, "the archive cannot be made");
  return read_to_end([&](char* into, size_t most) {
    const zip_int64_t got = zip_source_read(sink.get(), into, most);
    require(got >= 0, "the archive cannot be made");
    return static_cast<size_t>(got);
  });
}

}  // namespace regraft

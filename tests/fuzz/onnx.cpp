// Binary ONNX: skimming, reading, and splicing the weights into a new file. The only other file in the model's folder
// is weights.bin, and the reader refuses by its name alone a location outside.
#include <onnx/onnx_pb.h>

#include "harness.h"
#include "regraft/io/formats.h"
#include "regraft/io/onnx/in_memory.h"

namespace regraft::fuzz {
namespace {

namespace pb = google::protobuf;

struct Place {
  pb::Message* message;
  const pb::FieldDescriptor* field;
  // -1 unless the field is repeated.
  int index;
};

// Every field that is set, and for each message one that may not be.
void gather(pb::Message& message, Random& random, std::vector<Place>& places) {
  const pb::Reflection& access = *message.GetReflection();
  const pb::Descriptor& type = *message.GetDescriptor();
  if (random() % 3 == 0) places.push_back({&message, type.field(static_cast<int>(random() % type.field_count())), -1});
  std::vector<const pb::FieldDescriptor*> fields;
  access.ListFields(message, &fields);
  for (const pb::FieldDescriptor* field : fields) {
    if (!field->is_repeated()) {
      places.push_back({&message, field, -1});
      if (field->message_type()) gather(*access.MutableMessage(&message, field), random, places);
      continue;
    }
    for (int k = 0; k < access.FieldSize(message, field); ++k) {
      places.push_back({&message, field, k});
      if (field->message_type()) gather(*access.MutableRepeatedMessage(&message, field, k), random, places);
    }
  }
}

// Of the same type as `place`, and set.
const Place* another_like(const Place& place, const std::vector<Place>& places, Random& random) {
  for (size_t tries = 0; tries < places.size(); ++tries) {
    const Place& other = places[random() % places.size()];
    if (other.field->type() == place.field->type() && other.field->message_type() == place.field->message_type() &&
        other.field->is_repeated() == (other.index >= 0))
      return &other;
  }
  return nullptr;
}

std::string changed_text(const Place& from, Random& random) {
  const pb::Reflection& access = *from.message->GetReflection();
  std::string text = from.index < 0 ? access.GetString(*from.message, from.field)
                                    : access.GetRepeatedString(*from.message, from.field, from.index);
  if (from.field->name() == "raw_data" && text.size() >= sizeof(int64_t)) {
    const int64_t number = awkward_number(random);
    return text.replace(random() % (text.size() / sizeof number) * sizeof number, sizeof number,
                        reinterpret_cast<const char*>(&number), sizeof number);
  }
  if (random() % 4 == 0) mutate_text(text, random);
  return text;
}

bool change(const Place& place, const std::vector<Place>& places, Random& random) {
  const auto [message, field, index] = place;
  const pb::Reflection& access = *message->GetReflection();
  if (random() % 6 == 0) {
    if (index < 0) {
      access.ClearField(message, field);
    } else {
      access.SwapElements(message, field, index, access.FieldSize(*message, field) - 1);
      if (random() % 3 != 0) access.RemoveLast(message, field);
    }
    return true;
  }
  const bool adds = field->is_repeated() && (index < 0 || random() % 4 == 0);
  const auto store = [&](auto value, auto set, auto set_repeated, auto add) {
    if (adds) {
      (access.*add)(message, field, value);
    } else if (index < 0) {
      (access.*set)(message, field, value);
    } else {
      (access.*set_repeated)(message, field, index, value);
    }
    return true;
  };
  using Access = pb::Reflection;
  const int64_t number = awkward_number(random);
  const int code = static_cast<int>(random() % 28);
  const Place* other = field->name() == "raw_data" ? &place : another_like(place, places, random);
  switch (field->cpp_type()) {
    case pb::FieldDescriptor::CPPTYPE_INT32:
      return store(code, &Access::SetInt32, &Access::SetRepeatedInt32, &Access::AddInt32);
    case pb::FieldDescriptor::CPPTYPE_ENUM:
      return store(code / 2, &Access::SetEnumValue, &Access::SetRepeatedEnumValue, &Access::AddEnumValue);
    case pb::FieldDescriptor::CPPTYPE_INT64:
      return store(field->name() == "version" ? code : number, &Access::SetInt64, &Access::SetRepeatedInt64,
                   &Access::AddInt64);
    case pb::FieldDescriptor::CPPTYPE_FLOAT:
      return store(static_cast<float>(number), &Access::SetFloat, &Access::SetRepeatedFloat, &Access::AddFloat);
    case pb::FieldDescriptor::CPPTYPE_STRING: {
      if (!other) return false;
      using Set = void (Access::*)(pb::Message*, const pb::FieldDescriptor*, std::string) const;
      return store(changed_text(*other, random), static_cast<Set>(&Access::SetString), &Access::SetRepeatedString,
                   &Access::AddString);
    }
    case pb::FieldDescriptor::CPPTYPE_MESSAGE: {
      std::string bytes;
      if (other) {
        const Access& from = *other->message->GetReflection();
        bytes = (other->index < 0 ? from.GetMessage(*other->message, other->field)
                                  : from.GetRepeatedMessage(*other->message, other->field, other->index))
                    .SerializeAsString();
      }
      return (field->is_repeated() ? access.AddMessage(message, field) : access.MutableMessage(message, field))
          ->ParseFromString(bytes);
    }
    default: return false;
  }
}

}  // namespace

void test(std::string_view input) {
  static const std::string weights = scratch_file("weights.bin", std::string(size_t{1} << 14, '\1'));
  const std::string path = scratch_file("model.onnx", input);
  const Model model = read_model(path, {.inline_functions = input.size() % 2 == 0});
  stored_size(path);
  if (!onnx::ModelProto().ParseFromString(onnx_io::encode_whole(model).flattened()))
    throw std::logic_error("the spliced model is not a ModelProto");
}

bool mutate(std::string& input, Random& random) {
  onnx::ModelProto model;
  std::vector<Place> places;
  if (model.ParseFromString(input)) gather(model, random, places);
  return !places.empty() && change(places[random() % places.size()], places, random) && model.SerializeToString(&input);
}

}  // namespace regraft::fuzz

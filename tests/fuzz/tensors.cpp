// .npy, .npz and .pb files. What is read must survive being written.
#include "harness.h"
#include "regraft/io/tensors/npy.h"
#include "regraft/io/tensors/npz.h"
#include "regraft/io/tensors/pb.h"

void regraft::fuzz::test(std::string_view input) {
  if (input.starts_with("\x93NUMPY")) {
    const Tensor tensor = parse_npy(input);
    if (!(parse_npy(to_npy(tensor)) == tensor)) throw std::logic_error("the array reads back differently");
  } else if (input.starts_with("PK")) {
    to_npz(parse_npz(input));
  } else {
    const Type tensor = Type::tensor(ElementType::F32);
    for (const Type& type :
         {tensor, Type::sequence(tensor), Type::optional(tensor), Type::optional(Type::sequence(tensor))}) {
      succeeds([&] {
        const NamedData value = parse_pb(input, type);
        to_pb(value);
        to_npz({&value, 1});
      });
    }
  }
}

bool regraft::fuzz::mutate(std::string& input, Random& random) {
  return input.starts_with("\x93NUMPY") && mutate_text(input, random);
}

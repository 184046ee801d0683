#include "regraft/core/ops/vector/eigen_routines.h"

namespace regraft::ops {

const Routines kBaselineRoutines{add_eigen_product<float>, apply_eigen_curve};

void add_double_product(const Product<double>& product) { add_eigen_product(product); }

const Routines& fastest_routines() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return kAvx2Routines;
#endif
  return kBaselineRoutines;
}

}  // namespace regraft::ops

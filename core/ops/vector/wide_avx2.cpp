// The build gives this file AVX2 and FMA. Under another name, the linker cannot take its Eigen for the baseline's.
#ifdef __x86_64__
#define Eigen EigenWithAvx2  // NOLINT(readability-identifier-naming)
#include "regraft/core/ops/vector/eigen_routines.h"

namespace regraft::ops {

const Routines kAvx2Routines{add_eigen_product<float>, apply_eigen_curve};

}  // namespace regraft::ops
#endif

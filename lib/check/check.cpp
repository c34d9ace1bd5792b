#include "check/check.hpp"

namespace distop {

Check adjoint_check(std::string tensor, long double difference, long double scale,
                    long double allowance, const Tolerance& stated) {
  Check check;
  check.kind = Check::Kind::adjoint;
  check.tensor = std::move(tensor);
  check.residual = difference == 0 ? 0 : static_cast<double>(std::abs(difference) / scale);
  check.tolerance =
      stated.adjoint.value_or(static_cast<double>(scale > 0 ? allowance / scale : 0) + 0x1p-50);
  check.passed = check.residual <= check.tolerance;
  return check;
}

Check undefined_adjoint(std::string tensor) {
  Check check = adjoint_check(std::move(tensor), 0, 0, 0, {});
  check.note = "not defined: the right results are not all finite in this dtype";
  return check;
}

}  // namespace distop

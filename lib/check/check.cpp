#include "check/check.hpp"

#include <fmt/core.h>

#include <map>

namespace distop {

void Sensitivity::merge(const Sensitivity& other) {
  squares += other.squares;
  tolerances += other.tolerances;
  finite += other.finite;
  excused += other.excused;
  rejects_zeros |= other.rejects_zeros;
  rejects_half |= other.rejects_half;
}

Words by_reason(const std::vector<Remark>& remarks) {
  Words reasons;
  std::map<std::string, Words> tensors;
  for (const Remark& remark : remarks) {
    if (!tensors.contains(remark.why)) reasons.push_back(remark.why);
    tensors[remark.why].push_back(remark.tensor);
  }
  for (std::string& why : reasons) {
    if (const std::string names = join(tensors.at(why)); !names.empty())
      why = fmt::format("{}: {}", names, why);
  }
  return reasons;
}

Words diagnosis_of(const std::vector<Check>& checks) {
  std::vector<Remark> causes;
  for (const Check& check : checks) {
    if (!check.diagnosis.empty()) causes.push_back({check.tensor, check.diagnosis});
  }
  return by_reason(causes);
}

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
  check.note = "not defined: the right results, or their bounds, are not all finite in this dtype";
  check.inconclusive = "the adjoint test could not be made, since its sums are not finite";
  return check;
}

}  // namespace distop

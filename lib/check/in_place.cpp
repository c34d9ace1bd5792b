#include "check/in_place.hpp"

#include "check/allclose.hpp"
#include "check/given.hpp"
#include "ops/load.hpp"
#include "ops/registry.hpp"
#include "reference/stretches.hpp"

namespace distop {
namespace {

// What one process finds in its blocks of one result. The sums are for the adjoint test, in which
// the direction is the inputs themselves: then J v is y.
struct Finding {
  Index elements = 0;
  Index mismatches = 0;
  double max_abs_error = 0;
  Box region;
  Mismatch worst;
  long double product = 0;
  double squares = 0;
  double partner_squares = 0;
  double allowance = 0;
  bool overflows = false;

  void add_products(const reference::Stretches& want, const double* got,
                    const std::vector<double>& partner, double largest) {
    double sum = 0;
    for (Index i = 0; i < std::ssize(partner); ++i) {
      if (!want.has_terms(i)) continue;
      sum += got[i] * partner[i];
      squares += got[i] * got[i];
      partner_squares += partner[i] * partner[i];
      allowance += want.bounds()[i] * std::abs(partner[i]);
      overflows |= !(std::abs(want.values()[i]) + want.bounds()[i] <= largest);
    }
    product += sum;
  }
};

class InPlace {
 public:
  explicit InPlace(Executor& executor)
      : executor_(executor), plan_(executor.plan()), givens_(givens_of(plan_)) {}

  std::vector<Check> run() {
    const Step& step = plan_.steps[0];
    const Tensor& y = plan_.tensors.back();
    executor_.world().together([&] {
      executor_.throw_if_failed();
      std::vector<Array> shapes;
      reference::Arrays inputs;
      shapes.reserve(givens_.size());
      for (const Given& given : givens_) {
        sources_.push_back(given.source(plan_));
        if (inputs.size() < step.inputs.size())
          inputs.push_back(&shapes.emplace_back(Array{given.placed(plan_).whole_shape(), {}}));
      }
      model_ = reference::make_model({step.request->op->name, step.request->params, inputs,
                                      members_of(plan_.tensors[0]), members_of(y)});
    });
    std::vector checks{compare(-1, y, y.value, step.outputs[0], sides_[0])};
    if (!y.differentiable) return checks;
    Words names;
    for (int i = 0; i < std::ssize(step.inputs); ++i) {
      checks.push_back(
          compare(i, plan_.tensors[i], plan_.tensors[i].gradient, step.inputs[i], sides_[1]));
      names.push_back(plan_.tensors[i].name);
    }
    checks.push_back(adjoint(join(names)));
    return checks;
  }

 private:
  const Source& source(int tensor) const { return tensor < 0 ? sources_.back() : sources_[tensor]; }

  Finding compare_own(int result, const Placed& placed, ValueId value, const Use& use) const {
    const DType dtype = plan_.source->dtype;
    reference::Stretches want(
        dynamic_cast<const reference::Multilinear&>(*model_).definition(), result,
        [&](int tensor, Index first, Index count, double* values) {
          source(tensor).make(first, count, values);
        },
        reference::Precision::of(dtype, use.early_roundings, plan_.world_size));
    Comparison comparison(placed, Closeness(dtype, plan_.source->tolerance));
    Finding finding;
    std::vector<double> partner;
    for (const LocalBlock& block : executor_.storage().blocks(value)) {
      read_block(executor_.backend(), block.view, [&](Range within, const double* slab) {
        const auto compare_run = [&](Index in_block, Index in_whole, Index count) {
          const double* got = slab + (in_block - within.start);
          want.evaluate({in_whole, in_whole + count});
          comparison.add_run(block.position, in_block, in_whole, count, got, want.values().data(),
                             want.bounds().data());
          if (!plan_.tensors.back().differentiable) return;
          partner.resize(count);
          source(result).make(in_whole, count, partner.data());
          finding.add_products(want, got, partner, format_of(dtype).largest);
        };
        placed.for_each_run(block.position, compare_run, within);
      });
    }
    const Check& own = comparison.check();
    std::tie(finding.elements, finding.mismatches, finding.max_abs_error, finding.region) =
        std::tie(own.elements, own.mismatches, own.max_abs_error, own.region);
    finding.worst = own.worst.value_or(Mismatch{});
    return finding;
  }

  Check compare(int result, const Tensor& tensor, ValueId value, const Use& use, Finding& side) {
    const Placed placed(plan_, value, tensor.rankwise());
    Finding own;
    executor_.world().together([&] { own = compare_own(result, placed, value, use); });
    Check check;
    check.tensor = (result < 0 ? "" : "d") + tensor.name;
    const auto replicas = static_cast<double>(placed.replicas());
    for (const std::string& bytes : executor_.world().gather(to_bytes<Finding>({own}))) {
      const Finding found = from_bytes<Finding>(bytes)[0];
      Check theirs;
      std::tie(theirs.elements, theirs.mismatches, theirs.max_abs_error, theirs.region) =
          std::tie(found.elements, found.mismatches, found.max_abs_error, found.region);
      if (found.mismatches > 0) theirs.worst = found.worst;
      merge_into(check, theirs);
      side.elements += found.elements;
      side.product += found.product / replicas;
      side.squares += found.squares / replicas;
      side.partner_squares += found.partner_squares / replicas;
      side.allowance += found.allowance / replicas;
      side.overflows |= found.overflows;
    }
    return check;
  }

  Check adjoint(const std::string& name) const {
    if (sides_[0].overflows || sides_[1].overflows) return undefined_adjoint(name);
    double scale = 0;
    for (const Finding& side : sides_)
      scale = std::max(scale, std::sqrt(side.squares) * std::sqrt(side.partner_squares));
    // A run of a slab is summed in float64, with up to 2^22 roundings.
    Check check = adjoint_check(name, static_cast<double>(sides_[0].product - sides_[1].product),
                                scale, sides_[0].allowance + sides_[1].allowance + 0x1p-31 * scale,
                                plan_.source->tolerance);
    check.elements = sides_[1].elements;
    return check;
  }

  Executor& executor_;
  const Plan& plan_;
  std::vector<Given> givens_;
  std::vector<Source> sources_;  // the inputs', then dy's
  std::unique_ptr<reference::Model> model_;
  std::array<Finding, 2> sides_;
};

}  // namespace

bool is_checked_in_place(const Plan& plan, double fewest_elements) {
  constexpr Index most_ranks = 256;  // a collective's reference has a term for each pair
  const StepRequest& step = *plan.steps[0].request;
  const bool selects = step.params.has("reduce") && step.params["reduce"].word.starts_with('m');
  if (plan.source->chain || !step.op->takes_integers || selects ||
      (plan.tensors.back().rankwise() && plan.world_size > most_ranks))
    return false;
  const auto suits = [&](const Tensor& tensor) {
    const bool exact = tensor.layout->summands() == 1 ||
                       (tensor.role == Tensor::Role::input && tensor.layout->reduce == Reduce::sum);
    return exact && Source::can_make(tensor.fill) &&
           (!tensor.differentiable || tensor.gradient_layout->summands() == 1) &&
           tensor.differentiable == plan.tensors[0].differentiable;
  };
  return std::ranges::all_of(plan.tensors, suits) &&
         total_elements(plan.values[plan.tensors[0].value]) >= fewest_elements &&
         !plan.tensors[0].layout->shape.empty();
}

std::vector<Check> check_in_place(Executor& executor) { return InPlace(executor).run(); }

}  // namespace distop

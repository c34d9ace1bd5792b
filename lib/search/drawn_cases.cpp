#include "search/drawn_cases.hpp"

#include "fuzz/sizes/draw_sizes.hpp"
#include "search/messages.hpp"
#include "search/space_of.hpp"

namespace distop {

DrawnCases::DrawnCases(const Bench& bench, Words& warnings)
    : bench_(bench), space_(space_of(bench.declaration, bench.options, warnings)) {}

std::string DrawnCases::name_of(const Draw& draw) const {
  return join(assignments_of(space_, draw), " ");
}

TrialCase DrawnCases::case_of(const Draw& draw) const {
  return drawn_case(bench_.declaration, space_, draw, bench_.options.seed);
}

Trial DrawnCases::run(const Draw& draw, const Patience& patience) const {
  return run_trial(bench_, case_of(draw), name_of(draw), patience);
}

std::optional<Draw> DrawnCases::first_assumed(const std::vector<Draw>& draws) const {
  if (draws.empty()) return std::nullopt;
  if (!bench_.declaration.has_assume) return draws[0];
  Json request{{"do", "assume"}, {"case", subject_json(bench_.declaration)}};
  for (const Draw& draw : draws) {
    Json sizes = sizes_of(space_, draw);
    for (const SizeChoice& axis : space_.axes) sizes.emplace(axis.name, 1);
    request["draws"].push_back(
        {{"sizes", sizes}, {"params", sent_params_of(bench_.declaration, space_, draw)}});
  }
  const Json reply =
      bench_.workers.call_reference({request}, bench_.workers.seconds_to_load(), "assume").head;
  if (!reply.contains("first")) return std::nullopt;
  return draws[reply["first"].get<std::size_t>()];
}

// Where valid draws are that rare, the sizes of the last one get new data.
Draw DrawnCases::draw_valid(Index number) {
  const Index most_attempts = last_draw_ ? 2048 : 32768;
  for (Index attempt = 0, end = 1; attempt < most_attempts; end *= 2) {
    std::vector<Draw> draws;
    for (; attempt < end; ++attempt) {
      Draw draw = draw_sizes(space_, bench_.options.seed, number, attempt);
      if (is_valid(space_, draw)) draws.push_back(std::move(draw));
    }
    if (const std::optional<Draw> draw = first_assumed(draws)) return *(last_draw_ = draw);
  }
  if (!last_draw_) {
    Words demands;
    const bool is_jax = bench_.declaration.framework == Framework::jax;
    if (space_.even)
      demands.push_back(
          fmt::format("every cut divides{}", is_jax ? " (as JAX needs without uneven=True)" : ""));
    if (bench_.declaration.has_assume) demands.emplace_back("`assume` is true");
    fail(Code::bad_value, "",
         "no case was judged: in {} draws there were no sizes for which {}. `sizes` gives other "
         "values to draw from.",
         most_attempts, join(demands, " and "));
  }
  last_draw_->number = number;
  return *last_draw_;
}

}  // namespace distop

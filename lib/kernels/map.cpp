#include "kernels/compute.hpp"

namespace distop {
namespace {

// The first argument is the data, and the others may be its float64 statistics. A result that is
// no sum is as exact as its dtype asks.
bool suits_float32(const MapCall& call) {
  const auto is_narrow = [](const View& view) {
    return accumulator_of(view.dtype) == DType::float32;
  };
  const auto fits = [](double constant) {
    return constant == 0 || std::isnormal(static_cast<float>(constant));
  };
  return call.count > 0 && is_narrow(call.views[1]) &&
         (is_narrow(call.views[0]) || call.reduces()) &&
         std::ranges::all_of(call.constants, fits) && formula::has_float32_form(call.formula);
}

// Of these, the last argument only scales the result.
bool ends_in_a_factor(Formula::Kind kind) {
  constexpr std::array kinds{Formula::mul, Formula::mul3, Formula::mul5, Formula::squared_deviation,
                             Formula::normalized_dot};
  return std::ranges::count(kinds, kind) > 0;
}

// A sum is scaled once, in float64. Then no term underflows for that, and the mean of equal numbers
// is that number.
void narrow(MapCall& call) {
  call.in_float32 = true;
  const int last = formula::arity_of(call.formula) - 1;
  if (!ends_in_a_factor(call.formula.kind) || call.count > last || call.reduce != Reduce::sum ||
      !call.reduces())
    return;
  call.factor = std::exchange(call.constants[last], 1);
  if (call.formula.kind == Formula::mul) call.formula = Formula::identity;
}

void include_in(Dims& shape, const Dims& other) {
  for (int d = 0; d < shape.size(); ++d) {
    if (other[d] != 1) shape[d] = other[d];
  }
}

Dims shape_of(const MapStep& step, const std::vector<View>& views) {
  Dims shape = views[step.result].shape;
  for (const int argument : step.arguments) include_in(shape, views[argument].shape);
  return shape;
}

// `extent` has a stride of 0 where the step's own length is 1.
MapCall call_of(const MapStep& step, const std::vector<View>& views, const View& extent) {
  MapCall call{.formula = step.formula,
               .reduce = step.reduce,
               .count = static_cast<int>(step.arguments.size()),
               .views = {views[step.result]}};
  for (int i = 0; i < call.count; ++i) call.views[i + 1] = views[step.arguments[i]];
  std::ranges::copy(step.constants, call.constants.begin() + call.count);
  for (int d = 0; d < extent.shape.size(); ++d) {
    if (extent.strides[d] != 0) continue;
    for (int i = 0; i <= call.count; ++i) call.views[i].shape[d] = 1;
  }
  return call;
}

void map_alone(Backend& backend, const MapStep& step, const std::vector<View>& views) {
  std::vector<View> arguments;
  arguments.reserve(step.arguments.size());
  for (const int argument : step.arguments) arguments.push_back(views[argument]);
  map(backend, step.formula, views[step.result], arguments, step.constants, step.reduce);
}

}  // namespace

std::vector<MapCall> calls_of(const std::vector<MapStep>& steps, std::vector<View> views,
                              bool allows_float32) {
  const std::size_t extents = views.size();
  for (const MapStep& step : steps)
    views.push_back(View::dense(nullptr, DType::float32, shape_of(step, views)));
  Dims shape = views.back().shape;
  for (const View& view : views) include_in(shape, view.shape);
  for (View& view : views) view = view.stretched(shape);
  coalesce(views.data(), static_cast<int>(views.size()));
  std::vector<MapCall> calls;
  calls.reserve(steps.size());
  for (const MapStep& step : steps)
    calls.push_back(call_of(step, views, views[extents + calls.size()]));
  for (MapCall& call : calls) {
    if (allows_float32 && suits_float32(call)) narrow(call);
  }
  return calls;
}

void map(Backend& backend, const std::vector<MapStep>& steps, std::vector<View> views) {
  bool reduces = false;
  bool is_empty = false;
  for (const MapStep& step : steps) {
    DISTOP_ASSERT(
        std::ssize(step.arguments) + std::ssize(step.constants) == formula::arity_of(step.formula),
        "a formula gets too few or too many arguments");
    const Dims shape = shape_of(step, views);
    reduces |= shape != views[step.result].shape;
    is_empty |= volume(shape) == 0;
  }
  if (is_empty && steps.size() == 1)
    return fill(backend, views[steps[0].result], neutral_of(steps[0].reduce));
  if (is_empty) {
    for (const MapStep& step : steps) map_alone(backend, step, views);
    return;
  }
  // The order of a sum follows the rows in memory. Replicas must agree to the bit, even where one
  // of them lies within a larger block.
  std::vector<StandIn> arguments;
  std::vector<StandIn> results;
  for (int i = 0; i < std::ssize(views); ++i) {
    View& view = views[i];
    if (!reduces || view.is_dense()) continue;
    if (std::ranges::count(steps, i, &MapStep::result) > 0) {
      view = results.emplace_back(backend, view, view.dtype, true).view();
    } else {
      view = arguments.emplace_back(backend, view, view.dtype, true).loaded();
    }
  }
  backend.map(calls_of(steps, std::move(views), !backend.maps_in_float64()));
  for (const StandIn& result : results) result.write_back();
}

void map(Backend& backend, Formula formula, const View& result, const std::vector<View>& arguments,
         const std::vector<double>& constants, Reduce reduce) {
  std::vector<MapStep> step{{.formula = formula, .constants = constants, .reduce = reduce}};
  std::vector<View> views;
  views.reserve(arguments.size() + 2);
  views.push_back(result);
  for (const View& argument : arguments) {
    step[0].arguments.push_back(static_cast<int>(views.size()));
    views.push_back(argument);
  }
  map(backend, step, std::move(views));
}

}  // namespace distop

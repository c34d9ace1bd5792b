#include "reference/model.hpp"

#include <algorithm>

namespace distop::reference {
namespace {

Reader reader_of(const Array* whole, const Form& form) {
  if (whole == nullptr) return {};
  std::vector<Index> starts{0};
  for (const Dims& shape : form.shapes) starts.push_back(starts.back() + volume(shape));
  return {[whole, &form, starts = std::move(starts)](const Patch& patch, double* values) {
            copy_shared(whole_box(form.shapes[patch.array]),
                        whole->values.data() + starts[patch.array], patch.box, values);
          },
          [whole] {
            return std::ranges::all_of(whole->values, [](double v) { return std::isfinite(v); });
          }};
}

void append(Estimate& whole, const Estimate& part) {
  const Index start = whole.value.size();
  std::vector<double>& values = whole.value.values;
  values.insert(values.end(), part.value.values.begin(), part.value.values.end());
  whole.value.shape = {whole.value.size()};
  for (Index i = 0; i < part.value.size(); ++i) {
    whole.bound.push_back(part.bound_at(i));
    if (part.is_excused(i)) whole.excuse(start + i);
  }
  if (!whole.excused.empty()) whole.excused.resize(values.size());
}

class WholeModel final : public Model {
 public:
  WholeModel(const Meaning& meaning, const Multiplier* multiplier)
      : meaning_(meaning), means_{.multiplier = multiplier} {}

  std::vector<Estimate> forward(const Arrays& inputs,
                                const std::vector<Precision>& precisions) const override {
    std::vector<Estimate> results(meaning_.outputs().size());
    for (int i = 0; i < std::ssize(results); ++i)
      results[i] = evaluate({Result::Kind::output, i, precisions[i], readers(inputs)});
    return results;
  }

  std::vector<Estimate> backward(
      const Arrays& inputs, const Arrays& gradients,
      const std::vector<std::optional<Precision>>& precisions) const override {
    std::vector<Estimate> results(inputs.size());
    for (int i = 0; i < std::ssize(results); ++i) {
      const std::optional<Precision>& precision = precisions[i];
      if (!precision) continue;
      const Reader dy = reader_of(gradients[0], meaning_.outputs()[0]);
      results[i] = evaluate({Result::Kind::gradient, i, *precision, readers(inputs), {}, dy});
    }
    return results;
  }

  std::vector<Estimate> derivative(const Arrays& inputs, const Arrays& directions) const override {
    std::vector<Estimate> results(meaning_.outputs().size());
    for (int i = 0; i < std::ssize(results); ++i)
      results[i] =
          evaluate({Result::Kind::derivative, i, {}, readers(inputs), readers(directions)});
    return results;
  }

 private:
  std::vector<Reader> readers(const Arrays& arrays) const {
    std::vector<Reader> all;
    all.reserve(arrays.size());
    for (const Array* array : arrays)
      all.push_back(reader_of(array, meaning_.inputs()[all.size()]));
    return all;
  }

  Estimate evaluate(Result result) const {
    const Form& form = meaning_.form_of(result);
    const std::unique_ptr<Evaluator> evaluator = meaning_.evaluator(std::move(result), means_);
    if (!form.rankwise) return evaluator->evaluate({0, whole_box(form.shapes[0])}, {});
    Estimate whole{{{0}, {}}, {}};
    for (Index array = 0; array < std::ssize(form.shapes); ++array)
      append(whole, evaluator->evaluate({array, whole_box(form.shapes[array])}, {}));
    return whole;
  }

  const Meaning& meaning_;
  Means means_;
};

}  // namespace

std::unique_ptr<Model> whole_model(const Meaning& meaning, const Multiplier* multiplier) {
  return std::make_unique<WholeModel>(meaning, multiplier);
}

}  // namespace distop::reference

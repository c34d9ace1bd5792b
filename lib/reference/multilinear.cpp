#include "reference/multilinear.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <random>

namespace distop::reference {

// A term solved for one of its three tensors: result += weight * first * second.
struct Multilinear::Product {
  const std::vector<Axis>* axes;
  std::array<int, 3> roles;  // of the result, the first and the second factor, within Offsets
  const Array* first;
  const Array* second;  // may be null
};

namespace {

// Squares are taken of scaled terms, so that they neither overflow nor vanish.
struct Cell {
  double sum = 0;
  double squares = 0;
  double count = 0;
};

struct Summation {
  const std::vector<Axis>& axes;
  std::array<int, 3> roles;
  const double* first;
  const double* second;
  double scale;

  void add(Cell* cells, std::size_t level, const Offsets& base, double weight) const {
    const Run only;
    for (const Run& run : level < axes.size() ? std::span(axes[level]) : std::span(&only, 1)) {
      Offsets at{base[0] + run.at[0], base[1] + run.at[1], base[2] + run.at[2]};
      if (level + 1 >= axes.size()) {
        add_run(cells, at, run, weight * run.weight);
        continue;
      }
      for (Index i = 0; i < run.count; ++i) {
        add(cells, level + 1, at, weight * run.weight);
        for (int role = 0; role < 3; ++role) at[role] += run.step[role];
      }
    }
  }

  void add_run(Cell* cells, const Offsets& at, const Run& run, double weight) const {
    const auto [r, p, q] = roles;
    for (Index i = 0; i < run.count; ++i) {
      double term = weight * first[at[p] + i * run.step[p]];
      if (second != nullptr) term *= second[at[q] + i * run.step[q]];
      Cell& cell = cells[at[r] + i * run.step[r]];
      cell.sum += term;
      cell.squares += term * scale * (term * scale);
      cell.count += 1;
    }
  }
};

double largest_finite(const Array* array) {
  if (array == nullptr) return 1;
  double largest = 0;
  for (const double value : array->values) {
    if (std::abs(value) > largest && std::isfinite(value)) largest = std::abs(value);
  }
  return largest;
}

double length_of(const Axis& axis) {
  double length = 0;
  for (const Run& run : axis) length += static_cast<double>(run.count);
  return length;
}

// The triples of `axis` that add `offset` to the tensor of `role`, with that offset made 0.
Axis restricted(const Axis& axis, int role, Index offset) {
  Axis kept;
  for (Run run : axis) {
    const Index distance = offset - run.at[role];
    if (run.step[role] != 0) {
      const Index i = distance / run.step[role];
      if (distance % run.step[role] != 0 || i < 0 || i >= run.count) continue;
      for (int other = 0; other < 3; ++other) run.at[other] += i * run.step[other];
      run.count = 1;
    } else if (distance != 0) {
      continue;
    }
    run.at[role] = 0;
    kept.push_back(run);
  }
  return kept;
}

}  // namespace

void append(Axis& axis, const Offsets& at, double weight) {
  if (!axis.empty() && axis.back().weight == weight) {
    Run& run = axis.back();
    bool continues = true;
    for (int role = 0; role < 3; ++role) {
      if (run.count == 1) run.step[role] = at[role] - run.at[role];
      continues = continues && at[role] == run.at[role] + run.count * run.step[role];
    }
    if (continues) {
      ++run.count;
      return;
    }
  }
  axis.push_back({at, {}, 1, weight});
}

Multilinear::Multilinear(Definition definition, const Arrays& inputs)
    : definition_(std::move(definition)) {
  for (const Array* input : inputs) input_shapes_.push_back(input->shape);
}

std::vector<Multilinear::Product> Multilinear::products_of(int result, const Arrays& inputs,
                                                           const Array* dy) const {
  std::vector<Product> products;
  for (const Term& term : definition_.terms) {
    const Array* a = inputs[term.a];
    const Array* b = term.b < 0 ? nullptr : inputs[term.b];
    const bool has_b = term.b < 0 || b != nullptr;
    if (result < 0 && a != nullptr && has_b) products.push_back({&term.axes, {0, 1, 2}, a, b});
    if (result < 0 || dy == nullptr) continue;
    if (result == term.a && has_b) products.push_back({&term.axes, {1, 0, 2}, dy, b});
    if (result == term.b && a != nullptr) products.push_back({&term.axes, {2, 0, 1}, dy, a});
  }
  return products;
}

namespace {

// The first product is an op's main one; what follows is a bias, or more of the same data.
template <typename Products>
Texture texture_of_products(const Products& products) {
  if (products.empty()) return Texture::regular;
  const auto& product = products[0];
  return std::max(texture_of(product.first->values),
                  product.second ? texture_of(product.second->values) : Texture::regular);
}

}  // namespace

Estimate Multilinear::evaluate(const Dims& shape, const std::vector<Product>& products,
                               const Precision& precision, double constant) const {
  bool only_moves = true;
  bool whole_numbers = !precision.foreign;
  double largest = 0;
  std::map<const Array*, double> sizes;
  for (const Product& product : products) {
    for (const Array* factor : {product.first, product.second}) {
      if (sizes.contains(factor)) continue;
      sizes[factor] = largest_finite(factor);
      whole_numbers =
          whole_numbers && (factor == nullptr || std::ranges::all_of(factor->values, [](double v) {
                              return v == std::rint(v);
                            }));
    }
    largest = std::max(largest, sizes[product.first] * sizes[product.second]);
    only_moves = only_moves && product.second == nullptr;
    for (const Axis& axis : *product.axes) {
      const bool unweighted = std::ranges::all_of(axis, [](const Run& r) { return r.weight == 1; });
      only_moves = only_moves && unweighted;
      whole_numbers = whole_numbers && unweighted;
    }
  }
  const double scale = std::isnormal(1 / largest) ? 1 / largest : 1;
  std::vector<Cell> cells(volume(shape));
  for (const Product& product : products) {
    const double* second = product.second == nullptr ? nullptr : product.second->values.data();
    Summation{*product.axes, product.roles, product.first->values.data(), second, scale}.add(
        cells.data(), 0, {}, 1);
  }

  const Texture texture = texture_of_products(products);
  const bool doubts_weights = precision.foreign && definition_.weight_doubt > 0;
  const double slack =
      doubts_weights
          ? (definition_.weight_doubt * precision.arithmetic + precision.storage / 2) * largest
          : 0;
  Estimate estimate{Array::zeros(shape), std::vector<double>(cells.size())};
  for (const auto& [factor, size] : sizes) {
    const auto is_finite = [](double value) { return std::isfinite(value); };
    estimate.may_not_be_finite |= definition_.skips_padding && factor != nullptr &&
                                  !std::ranges::all_of(factor->values, is_finite);
  }
  for (std::size_t i = 0; i < cells.size(); ++i) {
    const auto [sum, squares, count] = cells[i];
    estimate.value.values[i] = count == 0 ? constant : sum;
    if (count == 0 || (count == 1 && only_moves)) continue;
    const double norm = std::sqrt(squares) / scale;
    Doubt doubt = doubt_of_sum(sum, norm, count, texture);
    // Small whole numbers add up exactly, in any order.
    if (whole_numbers && std::sqrt(count) * norm * precision.arithmetic < 0.5)
      doubt.error = doubt.spread;
    estimate.bound[i] = precision.bound(sum, doubt) + slack * count;
    estimate.may_not_be_finite |= precision.part_may_overflow(doubt);
  }
  return estimate;
}

std::vector<Estimate> Multilinear::forward(const Arrays& inputs,
                                           const std::vector<Precision>& precisions) const {
  std::vector<Estimate> outputs;
  outputs.push_back(evaluate(definition_.shape, products_of(-1, inputs, nullptr), precisions[0],
                             definition_.constant));
  return outputs;
}

std::vector<Estimate> Multilinear::backward(
    const Arrays& inputs, const Arrays& gradients,
    const std::vector<std::optional<Precision>>& precisions) const {
  std::vector<Estimate> results(inputs.size());
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (const std::optional<Precision>& precision = precisions[i]) {
      results[i] = evaluate(input_shapes_[i], products_of(i, inputs, gradients[0]), *precision, 0);
    }
  }
  return results;
}

std::vector<Estimate> Multilinear::derivative(const Arrays& inputs,
                                              const Arrays& directions) const {
  std::vector<Product> products;
  for (const Term& term : definition_.terms) {
    if (directions[term.a] != nullptr) {
      products.push_back(
          {&term.axes, {0, 1, 2}, directions[term.a], term.b < 0 ? nullptr : inputs[term.b]});
    }
    if (term.b >= 0 && directions[term.b] != nullptr) {
      products.push_back({&term.axes, {0, 1, 2}, inputs[term.a], directions[term.b]});
    }
  }
  std::vector<Estimate> outputs;
  outputs.push_back(evaluate(definition_.shape, products, Precision::of(DType::float64), 0));
  return outputs;
}

std::optional<std::vector<int>> Multilinear::cofactors(int input) const {
  if (!definition_.linear) return std::nullopt;
  std::vector<int> others;
  for (const Term& term : definition_.terms) {
    if (term.b >= 0 && term.a == input) others.push_back(term.b);
    if (term.b == input) others.push_back(term.a);
  }
  return others;
}

std::optional<Array> Multilinear::offset() const {
  if (definition_.constant == 0) return std::nullopt;
  const Array zeros = Array::zeros(input_shapes_[0]);
  return forward({&zeros}, {{}})[0].value;
}

double Multilinear::products() const {
  double total = 0;
  for (const Term& term : definition_.terms) {
    double product = term.b < 0 ? 0 : 1;
    for (const Axis& axis : term.axes) product *= length_of(axis);
    total += product;
  }
  return total;
}

double Multilinear::most_terms(int result) const {
  const Array any;
  double total = 0;
  for (const Product& product : products_of(result, Arrays(input_shapes_.size(), &any), &any)) {
    const int role = product.roles[0];
    double terms = 1;
    for (const Axis& axis : *product.axes) {
      std::map<Index, Index> counts;
      Index most = 0;
      for (const Run& run : axis) {
        const Index places = run.step[role] == 0 ? std::min<Index>(run.count, 1) : run.count;
        for (Index i = 0; i < places; ++i) {
          most = std::max(most, counts[run.at[role] + i * run.step[role]] += run.count / places);
        }
      }
      terms *= static_cast<double>(most);
    }
    total += terms;
  }
  return total;
}

Texture Multilinear::texture(int result, const Arrays& inputs, const Array* dy) const {
  return texture_of_products(products_of(result, inputs, dy));
}

// The terms of an op that comes here walk the result along the same axes, or along the first ones.
std::vector<Spot> Multilinear::spots(int result, const Arrays& inputs, const Array* dy,
                                     const Precision& precision, int count) const {
  const std::vector<Product> products = products_of(result, inputs, dy);
  const Texture texture = texture_of_products(products);
  std::mt19937_64 random(result + 1);  // NOLINT(cert-msc51-cpp): the same spots in every run
  std::vector<Spot> found;
  while (!products.empty() && std::ssize(found) < count) {
    const int role = products[0].roles[0];
    std::vector<Index> offsets;
    for (const Axis& axis : *products[0].axes) {
      if (length_of(axis) == 0) return found;
      const Run& run = axis[random() % axis.size()];
      // Faults gather at the ends, so half of the picks go there.
      const Index end = random() % 2 == 0 ? 0 : run.count - 1;
      const Index i = random() % 2 == 0 ? end : static_cast<Index>(random() % run.count);
      offsets.push_back(run.at[role] + i * run.step[role]);
    }
    Cell cell;
    for (const Product& product : products) {
      std::vector<Axis> axes;
      for (const Axis& axis : *product.axes) {
        axes.push_back(restricted(axis, product.roles[0], offsets[axes.size()]));
      }
      const double* second = product.second == nullptr ? nullptr : product.second->values.data();
      Summation{axes, product.roles, product.first->values.data(), second, 1}.add(&cell, 0, {}, 1);
    }
    const Doubt doubt = doubt_of_sum(cell.sum, std::sqrt(cell.squares), cell.count, texture);
    found.push_back(
        {std::reduce(offsets.begin(), offsets.end()), cell.sum, precision.bound(cell.sum, doubt)});
  }
  return found;
}

}  // namespace distop::reference

#include "core/text.hpp"
#include "reference/engine/network.hpp"
#include "reference/ops/families.hpp"

namespace distop::reference {
namespace {

// A letter for each dimension of each tensor. Those of "..." are digits, counted from its end.
struct Equation {
  Words terms;  // the inputs', and then the result's
  std::vector<Dims> shapes;
  std::map<char, Index> extents;

  explicit Equation(const Problem& problem) : terms(1), shapes(problem.inputs) {
    for (const char c : problem.params["equation"].word) {
      if (c == ',' || c == '>') terms.emplace_back();
      if (c != ',' && c != '>' && c != '-' && c != ' ') terms.back() += c;
    }
    int most_unnamed = 0;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const std::size_t dots = terms[i].find("...");
      if (dots == std::string::npos) continue;
      terms[i].erase(dots, 3);
      const int unnamed =
          i < shapes.size() ? shapes[i].size() - static_cast<int>(terms[i].size()) : most_unnamed;
      for (int d = 0; d < unnamed; ++d) terms[i].insert(dots, std::to_string(d));
      most_unnamed = std::max(most_unnamed, unnamed);
    }
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      for (int d = 0; d < shapes[i].size(); ++d) {
        Index& extent = extents.try_emplace(terms[i][d], 1).first->second;
        if (shapes[i][d] != 1) extent = shapes[i][d];
      }
    }
    Dims& y = shapes.emplace_back();
    for (const char letter : terms.back()) y.push_back(extents[letter]);
  }

  int result() const { return static_cast<int>(terms.size()) - 1; }

  // The dimension of a tensor that a letter walks; none if it is broadcast there.
  Index dim_of(int tensor, char letter) const {
    const std::size_t found = terms[tensor].find(letter);
    const auto d = static_cast<Index>(found);
    return found == std::string::npos || shapes[tensor][d] != extents.at(letter) ? none : d;
  }

  // Whether it is one sum, or one matrix product with batches.
  bool is_one_stage() const {
    if (result() != 2) return result() == 1;
    return std::ranges::all_of(extents, [&](const auto& loop) {
      const Triple dims{dim_of(0, loop.first), dim_of(1, loop.first), dim_of(2, loop.first)};
      return loop.second == 1 || std::ranges::count(dims, none) < 2;
    });
  }

  // A tile of one tensor: y as the product of the inputs, or an input's gradient as that of dy and
  // the other inputs. `read` gives a box of a factor.
  Numbers solve_for(int tensor, const Box& tile,
                    const std::function<Array(int, const Box&)>& read) const {
    std::string kept = terms[tensor];
    for (char& letter : kept) letter = dim_of(tensor, letter) == none ? '_' : letter;
    std::vector<Lettered> factors;
    for (int other = 0; other <= result(); ++other) {
      if (other == tensor) continue;
      Box box = whole_box(shapes[other]);
      for (int d = 0; d < box.shape.size(); ++d) {
        const Index along = dim_of(tensor, terms[other][d]);
        if (along != none && dim_of(other, terms[other][d]) != none)
          box = with_range(box, d, tile.range(static_cast<int>(along)));
      }
      factors.push_back({terms[other], read(other, box)});
    }
    return sum_of_products(factors, kept, tile.shape);
  }
};

Multilinear in_one_stage(const Equation& equation) {
  const bool is_product = equation.result() == 2;
  Term term{.a = 0, .b = is_product ? 1 : -1, .axes = {}};
  for (const auto& [letter, extent] : equation.extents) {
    term.axes.push_back(
        along(extent, {equation.dim_of(equation.result(), letter), equation.dim_of(0, letter),
                       is_product ? equation.dim_of(1, letter) : none}));
  }
  return {.y = {{equation.shapes.back()}}, .terms = {term}, .contracts = is_product};
}

Plain in_stages(const Equation& equation) {
  const int y = equation.result();
  const auto forward = [=](const Box& tile, const Source& source) {
    Numbers sums = equation.solve_for(
        y, tile, [&](int input, const Box& box) { return source.values(input, box); });
    for (int moved = 0; moved < y; ++moved) {
      if (!source.has_direction(moved)) continue;
      const Numbers slopes = equation.solve_for(y, tile, [&](int input, const Box& box) {
        return input == moved ? source.direction(input, box) : source.values(input, box);
      });
      for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i].slope += slopes[i].value;
        sums[i].slope_error += slopes[i].rounding.error;
      }
    }
    return sums;
  };
  const auto backward = [=](int input, const Box& tile, const Source& source) {
    return equation.solve_for(input, tile, [&](int other, const Box& box) {
      return other == y ? source.dy(box) : source.values(other, box);
    });
  };
  Plain plain{.y = equation.shapes.back(),
              .forward = forward,
              .backward = backward,
              .reads_whole_inputs = true};
  for (int input = 0; input < y; ++input) {
    for (int other = 0; other < y; ++other) {
      if (other != input) plain.cofactors[input].push_back(other);
    }
  }
  return plain;
}

std::unique_ptr<ReferenceOp> einsum(const Problem& problem) {
  const Equation equation(problem);
  if (equation.is_one_stage()) return make_reference(problem, in_one_stage(equation));
  return make_reference(problem, in_stages(equation));
}

}  // namespace

Family einsum_ops() { return {{"einsum", einsum}}; }

}  // namespace distop::reference

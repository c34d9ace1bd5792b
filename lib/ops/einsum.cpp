#include <cctype>

#include "ops/families.hpp"

// Each letter of the equation is a loop, and so is each dimension that "..." stands for.
namespace distop {
namespace {

constexpr Index most_factors = 4;
constexpr std::string_view ellipsis = "...";

template <typename... Arguments>
[[noreturn]] void refuse_equation(Code code, fmt::format_string<Arguments...> format,
                                  Arguments&&... arguments) {
  throw_error(code, "params.equation", format, fmt::make_format_args(arguments...));
}

// The letters of each input, and then those of the result.
Words terms_of(const Params& params) {
  std::string equation = params["equation"].word;
  std::erase(equation, ' ');
  const std::size_t arrow = equation.find("->");
  if (arrow == std::string::npos)
    refuse_equation(Code::bad_value, "needs an explicit result, as in \"ij,jk->ik\".");
  Words terms{""};
  for (const char c : equation.substr(0, arrow)) {
    if (c == ',') {
      terms.emplace_back();
    } else {
      terms.back() += c;
    }
  }
  if (std::ssize(terms) > most_factors)
    refuse_equation(Code::unsupported, "has {} operands, and the limit is {}.", terms.size(),
                    most_factors);
  terms.push_back(equation.substr(arrow + 2));
  for (const std::string& term : terms) {
    std::string letters = term;
    if (const auto at = letters.find(ellipsis); at != std::string::npos)
      letters.erase(at, ellipsis.size());
    for (const char letter : letters) {
      if (std::isalpha(static_cast<unsigned char>(letter)) == 0)
        refuse_equation(Code::bad_value, "\"{}\" may have only letters, and \"...\" once.", term);
      if (std::ranges::count(letters, letter) > 1)
        refuse_equation(&term == &terms.back() ? Code::bad_value : Code::unsupported,
                        "\"{}\" has {} twice.", term, letter);
    }
  }
  return terms;
}

// With a digit for each of `count` dimensions in place of "...". They line up from the end.
std::string spelled_out(std::string term, int count) {
  const std::size_t at = term.find(ellipsis);
  if (at == std::string::npos) return term;
  return term.replace(at, ellipsis.size(), std::string("76543210").substr(max_tensor_dims - count));
}

Words spelled_out_terms(const OpRequest& request) {
  Words terms = terms_of(request.params);
  int most_unnamed = 0;
  for (int i = 0; i + 1 < std::ssize(terms); ++i) {
    const auto named = static_cast<int>(spelled_out(terms[i], 0).size());
    const int ndim = request.shape(i).size();
    if (ndim < named || (ndim > named && terms[i].find(ellipsis) == std::string::npos))
      request.mismatch(i, "{} has shape {}, which \"{}\" does not fit.", request.inputs[i].name,
                       to_text(request.shape(i)), terms[i]);
    terms[i] = spelled_out(terms[i], ndim - named);
    most_unnamed = std::max(most_unnamed, ndim - named);
  }
  terms.back() = spelled_out(terms.back(), most_unnamed);
  if (terms.back().size() > max_tensor_dims)
    refuse_equation(Code::too_large, "the result has more than {} dimensions.", max_tensor_dims);
  return terms;
}

Dims shape_by_loops(const Operand& operand, Dims extents) {
  for (int loop = 0; loop < extents.size(); ++loop) {
    if (!operand.has_loop(loop)) extents[loop] = 1;
  }
  return extents;
}

Kernel product_of(const Op& op, std::string name, Slot result, std::vector<Slot> factors) {
  const auto points = [operands = op.operands, result, factors](const Dims& extents) {
    if (extents.contains(0)) return 0.0;
    std::vector<Dims> shapes;
    shapes.reserve(factors.size());
    for (const Slot factor : factors)
      shapes.push_back(shape_by_loops(operands[factor.operand], extents));
    return multiplications_of(shapes, shape_by_loops(operands[result.operand], extents));
  };
  const auto run = [](const Call& call) { contract(call.backend, call.reads, call.writes[0]); };
  return {.name = std::move(name),
          .reads = std::move(factors),
          .writes = {result},
          .run = run,
          .by_loops = true,
          .flops = 2,
          .points = points};
}

Op describe_einsum(const OpRequest& request) {
  const Words terms = spelled_out_terms(request);
  const auto y = static_cast<int>(request.inputs.size());
  Op op;
  std::string letters;
  for (int i = 0; i < y; ++i) {
    for (int d = 0; d < std::ssize(terms[i]); ++d) {
      if (letters.find(terms[i][d]) == std::string::npos) {
        if (letters.size() == Dims::capacity)
          refuse_equation(Code::too_large, "the limit is {} different dimensions.", Dims::capacity);
        letters += terms[i][d];
        op.loops.push_back(1);
      }
      Index& extent = op.loops[static_cast<Index>(letters.find(terms[i][d]))];
      const Index own = request.shape(i)[d];
      if (own != 1 && extent != 1 && own != extent)
        request.mismatch(i, "dimension {} has length {}, but an earlier operand gives it {}.", d,
                         own, extent);
      if (own != 1) extent = own;
    }
  }
  for (int i = 0; i <= y; ++i) {
    Dims loops;
    for (const char letter : terms[i]) {
      if (letters.find(letter) == std::string::npos)
        refuse_equation(Code::bad_value, "the result has {}, which no input has.", letter);
      const auto loop = static_cast<Index>(letters.find(letter));
      const bool broadcasts = i < y && request.shape(i)[loops.size()] != op.loops[loop];
      loops.push_back(broadcasts ? -1 : loop);
    }
    op.add(Operand::along(op.loops, loops));
  }
  op.work_loops = op.loops.size();
  std::vector<Slot> inputs;
  while (std::ssize(inputs) < y) inputs.emplace_back(static_cast<int>(inputs.size()));
  op.forward = {product_of(op, "multiply", y, inputs)};
  for (int i = 0; i < y; ++i) {
    std::vector<Slot> factors = inputs;
    factors[i] = grad(y);
    op.backward.push_back(
        product_of(op, fmt::format("gradient of factor {}", i), grad(i), factors));
  }
  return op;
}

Signature einsum_signature(const Params& params, Index given) {
  // --shape asks for the first input's name before --set gives the equation.
  const Index count = params.has("equation") ? std::ssize(terms_of(params)) - 1 : given;
  Signature signature;
  for (Index i = 0; i < count; ++i) signature.inputs.push_back(fmt::format("x{}", i));
  return signature;
}

void draw_equation(Drawing& drawing) {
  Dims extents = drawing.shapes[0];
  if (extents.size() > 6) return;
  std::string letters = "abcdefgh";
  std::string equation = letters.substr(0, extents.size());
  std::string used = equation;
  for (Index more = drawing.between(0, 2); more > 0; --more) extents.push_back(drawing.extent());
  letters.resize(extents.size());
  const auto shuffle = [&](std::string& text) {
    for (Index i = std::ssize(text) - 1; i > 0; --i)
      std::swap(text[i], text[drawing.between(0, i)]);
  };
  const auto some_of = [&](std::string text) {
    shuffle(text);
    return text.substr(0, drawing.between(0, std::min<Index>(std::ssize(text), 4)));
  };
  for (Index more = drawing.chance(50) ? 1 : drawing.between(0, most_factors - 1); more > 0;
       --more) {
    const std::string term = some_of(letters);
    Dims& shape = drawing.shapes.emplace_back();
    for (const char letter : term) {
      shape.push_back(drawing.chance(5) ? 1 : extents[letter - 'a']);
      if (used.find(letter) == std::string::npos) used += letter;
    }
    equation += "," + term;
  }
  equation += "->" + some_of(used);
  if (drawing.chance(10)) {  // one dimension goes unnamed
    for (auto at = equation.find('a'); at != std::string::npos; at = equation.find('a'))
      equation.replace(at, 1, ellipsis);
  }
  drawing.params["equation"] = fmt::format("\"{}\"", equation);
}

}  // namespace

Family einsum_ops() {
  return {
      {.name = "einsum",
       .summary = "a sum of products of x0, x1, ..., by an equation",
       .params = {{"equation", ParamKind::text, "", "such as \"bik,bkj->bij\"; up to 4 inputs"}},
       .signature = einsum_signature,
       .describe = describe_einsum,
       .example = R"("params": {"equation": "te,ehd->thd"},
              "inputs": {"x0": {"shape": [4, 6], "partition": [1, 2]}, "x1": {"shape": [6, 2, 3]}})",
       .multiplies = true,
       .yields_to_plugins = true,
       .draw = draw_equation}};
}

}  // namespace distop

#include "check/subject/folder.hpp"

#include <filesystem>

#include "check/diagnosis.hpp"
#include "core/npy.hpp"

namespace distop {
namespace {

// What a program left for one value. A block that is missing or misshapen is named in `problems`.
struct Submitted {
  BlockList blocks;
  Words problems;
};

Submitted read_blocks(const Layout& layout, const std::string& folder, const std::string& name) {
  Submitted submitted;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims shape = layout.block(position).shape;
    const std::string path = folder + "/" + block_file(name, layout.mesh.rank_at(position));
    Array& block = submitted.blocks.emplace_back(Array{shape, {}});
    if (volume(shape) == 0 && !std::filesystem::exists(path)) continue;
    try {
      block = read_npy(path);
      if (block.shape == shape || (block.size() == 0 && volume(shape) == 0)) continue;
      submitted.problems.push_back(
          fmt::format("{} has shape {}, not {}.", path, to_text(block.shape), to_text(shape)));
    } catch (const Error& error) {
      submitted.problems.emplace_back(error.what());
    }
  }
  return submitted;
}

}  // namespace

std::string block_file(const std::string& name, Index rank) {
  return fmt::format("{}.rank{}.npy", name, rank);
}

FolderSubject::FolderSubject(const Plan& plan, const std::string& folder) : Subject(plan) {
  // From the ranks' files, since those are what the program read.
  for (const NamedValue& given : givens_of(plan)) {
    Submitted dumped = read_blocks(*plan.values[given.value].layout, folder, given.name);
    if (!dumped.problems.empty()) {
      fail(Code::io, given.tensor->path, "{} The folder must be a --dump of this same case.",
           dumped.problems[0]);
    }
    blocks_[given.value] = std::move(dumped.blocks);
  }
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role == Tensor::Role::output) read_result(folder, tensor.name, tensor.value);
    if (tensor.role == Tensor::Role::input && tensor.differentiable)
      read_result(folder, tensor.gradient_name(), tensor.gradient);
  }
}

void FolderSubject::read_result(const std::string& folder, const std::string& name, ValueId value) {
  constexpr std::size_t most_problems = 8;
  const Layout& layout = *plan().values[value].layout;
  Submitted submitted = read_blocks(layout, folder + "/results", name);
  if (submitted.problems.empty()) {
    blocks_[value] = std::move(submitted.blocks);
    return;
  }
  Check& check = unreadable_.emplace_back();
  check.tensor = name;
  check.passed = false;
  submitted.problems.resize(std::min(submitted.problems.size(), most_problems));
  check.note = join(submitted.problems, " ") + diagnose_shapes(layout, submitted.blocks);
}

}  // namespace distop

#include "check/subject/folder.hpp"

#include "core/npy.hpp"

namespace distop {
namespace {

namespace fs = std::filesystem;

// What a program left for one value. A block that is missing or misshapen is named in `problems`.
struct Submitted {
  BlockList blocks;
  Words problems;
  bool is_missing = false;
  std::vector<fs::file_time_type> times;  // of the files that are there
};

Submitted read_blocks(const Layout& layout, const std::string& folder, const std::string& name) {
  Submitted submitted;
  for (Index position = 0; position < layout.mesh.size(); ++position) {
    const Dims shape = layout.local_shape(position);
    const std::string path = folder + "/" + block_file(name, layout.mesh.rank_at(position));
    Array& block = submitted.blocks.emplace_back(Array{shape, {}});
    std::error_code absent;
    const fs::file_time_type time = fs::last_write_time(path, absent);
    if (absent && volume(shape) == 0) continue;
    if (!absent) submitted.times.push_back(time);
    try {
      block = read_npy(path);
      if (block.shape == shape || (block.size() == 0 && volume(shape) == 0)) continue;
      submitted.problems.push_back(
          fmt::format("{} has shape {}, not {}.", path, to_text(block.shape), to_text(shape)));
    } catch (const Error& error) {
      submitted.problems.emplace_back(error.what());
      submitted.is_missing = true;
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
  // A dump writes this file last. Without it the time is the earliest there is.
  std::error_code absent;
  dumped_at_ = fs::last_write_time(folder + "/case.json", absent);
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.role != Tensor::Role::input)
      read_result(folder, {&tensor, tensor.value, tensor.name});
    // An output's name for a gradient is that of the one which is sent into it.
    if (tensor.role != Tensor::Role::output && tensor.differentiable)
      read_result(folder, {&tensor, tensor.gradient, tensor.gradient_name()});
  }
}

const Unreadable* FolderSubject::unreadable(ValueId value) const {
  const auto found = unreadable_.find(value);
  return found == unreadable_.end() ? nullptr : &found->second;
}

void FolderSubject::read_result(const std::string& folder, const NamedValue& result) {
  constexpr std::size_t most_problems = 8;
  Submitted submitted =
      read_blocks(*plan().values[result.value].layout, folder + "/results", result.name);
  const bool is_optional = result.tensor->role == Tensor::Role::intermediate;
  if (is_optional && submitted.times.empty()) return;
  if (std::ranges::any_of(submitted.times, [&](auto time) { return time < dumped_at_; }))
    caveats_.push_back({result.name, "its files are older than the dump"});
  if (submitted.problems.empty()) {
    blocks_[result.value] = std::move(submitted.blocks);
  } else if (is_optional) {
    caveats_.push_back({result.name, "its files were not used: " + submitted.problems[0]});
  } else {
    submitted.problems.resize(std::min(submitted.problems.size(), most_problems));
    unreadable_[result.value] = {.why = join(submitted.problems, " "),
                                 .is_missing = submitted.is_missing,
                                 .blocks = std::move(submitted.blocks)};
  }
}

}  // namespace distop

#pragma once

#include <filesystem>
#include <string>

#include "check/check.hpp"
#include "check/subject/given.hpp"

namespace distop {

// The inputs that were dumped into a folder, and the results that another program wrote into its
// `results`: the outputs, the inputs' gradients, and whichever values between steps it chose to.
class FolderSubject final : public Subject {
 public:
  // It fails if the folder is no dump of this case.
  FolderSubject(const Plan& plan, const std::string& folder);

  // What the files themselves leave in doubt.
  const std::vector<Remark>& caveats() const { return caveats_; }

  bool shows(ValueId value) const override { return blocks_.contains(value); }
  const Unreadable* unreadable(ValueId value) const override;
  void read(const std::vector<BlockPart>& parts) override { read_parts(blocks_, parts); }

 private:
  void read_result(const std::string& folder, const NamedValue& result);

  HostBlocks blocks_;
  std::map<ValueId, Unreadable> unreadable_;
  std::filesystem::file_time_type dumped_at_ = std::filesystem::file_time_type::min();
  std::vector<Remark> caveats_;
};

// The file of one rank's block within a dump.
std::string block_file(const std::string& name, Index rank);

}  // namespace distop

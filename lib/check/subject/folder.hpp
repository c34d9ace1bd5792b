#pragma once

#include <string>

#include "check/check.hpp"
#include "check/subject/given.hpp"

namespace distop {

// The inputs that were dumped into a folder, and the results that another program wrote into its
// `results`. It shows the outputs and the inputs' gradients, and nothing in between.
class FolderSubject final : public Subject {
 public:
  // It fails if the folder is no dump of this case.
  FolderSubject(const Plan& plan, const std::string& folder);

  // A failed check for each result whose files are missing or misshapen. Those are not shown.
  const std::vector<Check>& unreadable() const { return unreadable_; }

  bool shows(ValueId value) const override { return blocks_.contains(value); }
  void read(const std::vector<BlockPart>& parts) override { read_parts(blocks_, parts); }

 private:
  void read_result(const std::string& folder, const std::string& name, ValueId value);

  HostBlocks blocks_;
  std::vector<Check> unreadable_;
};

// The file of one rank's block within a dump.
std::string block_file(const std::string& name, Index rank);

}  // namespace distop

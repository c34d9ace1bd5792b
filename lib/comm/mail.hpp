#pragma once

#include <memory>
#include <string>
#include <vector>

namespace distop {

// Letters between any two processes of the run, whatever their teams are doing. No call waits, and
// any thread may make one. Letters from one process arrive in order.
class Mail {
 public:
  Mail();
  ~Mail();
  Mail(const Mail&) = delete;
  Mail& operator=(const Mail&) = delete;

  void post(int to, std::string bytes);
  // Those that have arrived. It also moves the posted ones on.
  std::vector<std::string> collect();
  bool is_all_sent() const;

 private:
  struct Letters;
  std::unique_ptr<Letters> letters_;
};

}  // namespace distop

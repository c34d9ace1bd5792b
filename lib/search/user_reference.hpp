#pragma once

#include "check/check.hpp"
#include "check/expected/function_reference.hpp"
#include "search/messages.hpp"
#include "workers/workers.hpp"

namespace distop {

// A user's function of whole tensors, for one case. It runs in a worker of its own.
class UserReference {
 public:
  UserReference(Workers& workers, double seconds) : workers_(workers), seconds_(seconds) {}
  UserReference(const UserReference&) = delete;
  UserReference& operator=(const UserReference&) = delete;
  ~UserReference() = default;

  // What it returns in the case's dtypes, of which only shapes and dtypes count. None if it raises.
  std::optional<std::vector<Returned>> begin(const Json& case_json, std::vector<Array> inputs);
  // Measures the bounds, once the plan has the outputs. Returns why the case cannot be judged, if
  // so.
  std::string calibrate_for(const Plan& plan, const Arithmetic& arithmetic, bool is_hard);

  // For when the adjoint test alone fails, and had to do without the framework's derivative.
  void blame_own_backward(std::vector<Check>& checks) const;

  const FunctionOfCase& function() const { return function_; }
  // Of the first time that it raised.
  const Words& traceback() const { return traceback_; }

 private:
  std::optional<Packet> ask(const Packet& request);
  std::optional<std::vector<Array>> read_results(Packet& reply, const Json& run, std::size_t count);
  std::vector<std::optional<SampleResults>> run(const std::vector<Sample>& samples);
  std::optional<std::vector<Array>> derivative(int input, const Array& direction);

  Workers& workers_;
  double seconds_;
  std::vector<Dims> shapes_;  // as in SampleResults
  FunctionOfCase function_;
  Words traceback_;
  bool lacks_derivative_ = false;
};

}  // namespace distop

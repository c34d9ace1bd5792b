#include "search/user_reference.hpp"

#include "check/subject/given.hpp"

namespace distop {

std::optional<Packet> UserReference::ask(const Packet& request) {
  Answer answer = workers_.ask_reference(request, seconds_, "the reference");
  if (answer.state == Answer::replied) return std::move(answer.reply);
  if (traceback_.empty()) traceback_ = answer.lines;
  return std::nullopt;
}

std::optional<std::vector<Returned>> UserReference::begin(const Json& case_json,
                                                          std::vector<Array> inputs) {
  function_.given.inputs = std::move(inputs);
  Packet request{{{"do", "begin"}, {"case", undivided(case_json)}}};
  request.head["data"] = request.add(function_.given.inputs);
  std::optional<Packet> reply = ask(request);
  if (!reply) return std::nullopt;
  std::vector<Returned> outputs;
  for (const Json& block : reply->head["results"]) outputs.push_back(read_returned(*reply, block));
  return outputs;
}

// The first `count` of them. What is no tensor, such as a gradient of None, stands for zeros.
std::optional<std::vector<Array>> UserReference::read_results(Packet& reply, const Json& run,
                                                              std::size_t count) {
  if (run.contains("raised") && traceback_.empty())
    traceback_ = run["raised"]["lines"].get<Words>();
  if (!run.contains("results") || run["results"].size() != count) return std::nullopt;
  std::vector<Array> results;
  for (std::size_t i = 0; i < count; ++i) {
    Returned result = read_returned(reply, run["results"][i]);
    results.push_back(result.instead.empty() ? std::move(result.values) : Array::zeros(shapes_[i]));
    if (results[i].shape != shapes_[i]) return std::nullopt;
  }
  return results;
}

std::vector<std::optional<SampleResults>> UserReference::run(const std::vector<Sample>& samples) {
  Packet request{{{"do", "evaluate"}, {"wide", Json::array()}, {"data", Json::array()}}};
  for (const Sample& sample : samples) {
    request.head["wide"].push_back(sample.is_wide);
    const Json inputs = request.add(sample.inputs);
    request.head["data"].push_back(Json::array({inputs, request.add(sample.incoming)}));
  }
  Packet reply = workers_.call_reference(request, seconds_, "the reference");
  std::vector<std::optional<SampleResults>> runs;
  for (const Json& each : reply.head["runs"])
    runs.push_back(read_results(reply, each, shapes_.size()));
  return runs;
}

std::optional<std::vector<Array>> UserReference::derivative(int input, const Array& direction) {
  Packet request{{{"do", "derivative"}, {"index", input}}};
  request.head["data"] = request.add(function_.given.inputs);
  request.head["data"].push_back(request.add(direction));
  std::optional<Packet> reply = ask(request);
  lacks_derivative_ |= !reply;
  if (!reply) return std::nullopt;
  return read_results(*reply, reply->head, function_.given.incoming.size());
}

void UserReference::blame_own_backward(std::vector<Check>& checks) const {
  const auto is_other_failure = [](const Check& check) {
    return !check.passed && check.kind != Check::Kind::adjoint;
  };
  const auto failed = std::ranges::find(checks, false, &Check::passed);
  if (!lacks_derivative_ || failed == checks.end() || std::ranges::any_of(checks, is_other_failure))
    return;
  failed->diagnosis =
      "The gradient equals the reference's, whose backward pass is written by hand and is not the "
      "derivative of its result. If that is meant, as in a straight-through estimator, write the "
      "reference with detach().";
}

std::string UserReference::calibrate_for(const Plan& plan, const Arithmetic& arithmetic,
                                         bool is_hard) {
  for (const Use& use : plan.steps[0].outputs) {
    const Tensor& output = plan.tensors[use.tensor];
    shapes_.push_back(*output.shape);
    function_.given.incoming.push_back(
        output.incoming == no_value
            ? Array::zeros(*output.shape)
            : whole_of(plan, {&output, output.incoming, output.gradient_name()}));
  }
  for (const Array& input : function_.given.inputs) shapes_.push_back(input.shape);
  function_.run = std::bind_front(&UserReference::run, this);
  function_.derivative = std::bind_front(&UserReference::derivative, this);
  Calibration calibration = calibrate(plan, arithmetic, function_.given, is_hard, function_.run);
  function_.results = std::move(calibration.results);
  return calibration.why_unfit;
}

}  // namespace distop

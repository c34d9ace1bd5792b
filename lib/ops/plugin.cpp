#include "ops/plugin.hpp"

#include <distop/plugin.h>
#include <dlfcn.h>

#include <span>

#include "ops/registry.hpp"

namespace distop {
namespace {

// The operands' letters, inputs first.
struct Loops {
  std::string letters;
  Words operands;
  Words unrelated;  // by output
  std::string whole;
  int inputs = 0;
};

Words list_of(const char* text) {
  std::string plain = text == nullptr ? "" : text;
  std::erase(plain, ' ');
  return split(plain, ',');
}

Loops read_loops(const distop_op& op, const Signature& signature) {
  const std::string text = join(list_of(op.loops), ",");
  const std::size_t arrow = text.find("->");
  Loops loops{"", split(text.substr(0, arrow), ','), list_of(op.unrelated), list_of(op.whole)[0],
              0};
  loops.inputs = static_cast<int>(loops.operands.size());
  const Words outputs = arrow == std::string::npos ? Words() : split(text.substr(arrow + 2), ',');
  loops.operands.insert(loops.operands.end(), outputs.begin(), outputs.end());
  loops.unrelated.resize(outputs.size());
  bool valid =
      outputs.size() == signature.outputs.size() && loops.inputs == std::ssize(signature.inputs);
  for (int i = 0; i < std::ssize(loops.operands); ++i) {
    const std::string& operand = loops.operands[i];
    valid = valid && std::ssize(operand) <= max_tensor_dims;
    for (const char letter : operand) {
      const bool is_new = loops.letters.find(letter) == std::string::npos;
      if (is_new) loops.letters += letter;
      valid = valid && std::isalpha(static_cast<unsigned char>(letter)) != 0 &&
              std::ranges::count(operand, letter) == 1 && (!is_new || i < loops.inputs);
    }
  }
  const auto is_loop = [&](char letter) { return loops.letters.find(letter) != std::string::npos; };
  if (!valid || loops.letters.size() > Dims::capacity ||
      !std::ranges::all_of(loops.whole + join(loops.unrelated, ""), is_loop)) {
    fail(Code::bad_value, "",
         "the loops \"{}\" of {} do not fit its operands. Each operand needs one distinct letter "
         "per "
         "dimension, and every letter must come from an input.",
         text, op.name);
  }
  return loops;
}

// Blocks as the plugin takes them.
class HostBlocks {
 public:
  HostBlocks(Backend& backend, std::span<const View> views) : backend_(backend), views_(views) {
    for (const View& view : views) {
      Buffer& memory =
          memory_.emplace_back(backend.staging().take(view.size() * Index{sizeof(double)}));
      backend.synchronize();  // an earlier upload may still read this memory
      blocks_.push_back({reinterpret_cast<double*>(memory.get()), view.shape.size(),
                         view.shape.begin(), view.origin.begin()});
      clear(std::ssize(blocks_) - 1);
    }
  }

  const distop_block* data() const { return blocks_.data(); }
  void clear(Index i) const { std::fill_n(blocks_[i].data, views_[i].size(), 0.0); }
  void transfer(bool to_host) const {
    for (std::size_t i = 0; i < views_.size(); ++i) {
      const Scratch wide(backend_, DType::float64, views_[i].shape);
      if (to_host) {
        copy(backend_, views_[i], wide.view);
        backend_.download(memory_[i].get(), wide.view.data, wide.view.bytes());
      } else {
        backend_.upload(wide.view.data, memory_[i].get(), wide.view.bytes());
        copy(backend_, wide.view, views_[i]);
      }
    }
    backend_.synchronize();
  }

 private:
  Backend& backend_;
  std::span<const View> views_;
  std::vector<Buffer> memory_;
  std::vector<distop_block> blocks_;
};

void run(const distop_op& op, const Loops& loops, const Call& call, bool forward) {
  const HostBlocks reads(call.backend, call.reads);
  const HostBlocks writes(call.backend, call.writes);
  reads.transfer(true);
  // The ranks along an output's unrelated loop all hold it, so only the first passes its gradient
  // on.
  for (Index output = 0; !forward && output < std::ssize(loops.unrelated); ++output) {
    for (const char letter : loops.unrelated[output]) {
      const Range share = call.loops.range(static_cast<int>(loops.letters.find(letter)));
      if (share.start > 0 || share.empty()) reads.clear(loops.inputs + output);
    }
  }
  const char* failure = forward
                            ? op.forward(reads.data(), writes.data())
                            : op.backward(reads.data(), reads.data() + loops.inputs, writes.data());
  if (failure != nullptr) {
    fail(Code::runtime, "", "the {} function of the plugin's op {} failed: {}",
         forward ? "forward" : "backward", op.name, failure);
  }
  writes.transfer(false);
}

Op describe(const distop_op& plugin_op, const Loops& loops, const OpRequest& request) {
  Op op;
  op.loops = Dims::filled(static_cast<int>(loops.letters.size()), -1);
  Kernel forward{
      plugin_op.name, {}, {}, [=](const Call& call) { run(plugin_op, loops, call, true); }};
  Kernel backward{forward.name + " backward", {}, {}, [=](const Call& call) {
                    run(plugin_op, loops, call, false);
                  }};
  for (int i = 0; i < std::ssize(loops.operands); ++i) {
    Dims own;
    for (const char letter : loops.operands[i])
      own.push_back(static_cast<Index>(loops.letters.find(letter)));
    const bool follows =
        i >= loops.inputs || (!request.inputs[i].shape &&
                              std::ranges::all_of(own, [&](Index l) { return op.loops[l] >= 0; }));
    for (int d = 0; !follows && d < own.size(); ++d) {
      const Index extent = request.shape(i, own.size(), own.size())[d];
      if (op.loops[own[d]] >= 0 && op.loops[own[d]] != extent) {
        request.mismatch(i, "loop {} has length {} here, but {} in an earlier input.",
                         loops.operands[i][d], extent, op.loops[own[d]]);
      }
      op.loops[own[d]] = extent;
    }
    Operand& operand = op.operands.emplace_back(Operand::along(op.loops, own));
    for (int d = 0; d < own.size(); ++d) {
      if (loops.whole.find(loops.operands[i][d]) != std::string::npos) operand.dims[d].loop = -1;
    }
    for (const char letter : i < loops.inputs ? "" : loops.unrelated[i - loops.inputs]) {
      operand.unrelated.push_back(static_cast<Index>(loops.letters.find(letter)));
    }
    (i < loops.inputs ? forward.reads : forward.writes).emplace_back(i);
    backward.reads.emplace_back(i, i >= loops.inputs);
    if (i < loops.inputs) backward.writes.push_back(grad(i));
  }
  op.forward = {forward};
  op.backward = {backward};
  return op;
}

OpInfo adopt(const distop_op& op) {
  if (op.name == nullptr || op.forward == nullptr || op.backward == nullptr) {
    fail(Code::bad_value, "", "each op needs a name, a forward and a backward function.");
  }
  const Signature signature{list_of(op.inputs), list_of(op.outputs)};
  const auto is_name = [](const std::string& name) { return is_identifier(name); };
  if (!is_name(op.name) || !std::ranges::all_of(signature.inputs, is_name) ||
      !std::ranges::all_of(signature.outputs, is_name)) {
    fail(Code::bad_value, "", "the names of an op and of its operands are letters, digits and _.");
  }
  const Loops loops = read_loops(op, signature);
  Words inputs;
  for (int i = 0; i < loops.inputs; ++i) {
    inputs.push_back(
        fmt::format(R"("{}": {{"shape": {}}})", signature.inputs[i],
                    to_text(Dims::filled(static_cast<int>(loops.operands[i].size()), 4))));
  }
  return {op.name,
          fmt::format("{} ({})", op.summary == nullptr ? "from a plugin" : op.summary, op.loops),
          {},
          always(signature.inputs, signature.outputs),
          [op, loops](const OpRequest& request) { return describe(op, loops, request); },
          fmt::format(R"("inputs": {{{}}})", join(inputs))};
}

}  // namespace

void load_plugin(const std::string& path) {
  // A bare name would be looked for among the system's libraries.
  void* library = dlopen((path.find('/') == std::string::npos ? "./" + path : path).c_str(),
                         RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    fail(Code::io, "", "cannot load the plugin {}: {}.", path,
         dlerror());  // NOLINT(concurrency-mt-unsafe)
  const auto entry =
      reinterpret_cast<decltype(&distop_plugin_entry)>(dlsym(library, "distop_plugin_entry"));
  const distop_plugin* plugin = entry == nullptr ? nullptr : entry();
  if (plugin == nullptr)
    fail(Code::bad_value, "", "{} is no distop plugin: it does not export distop_plugin_entry.",
         path);
  if (plugin->version != DISTOP_PLUGIN_VERSION) {
    fail(Code::unsupported, "",
         "the plugin {} has interface version {}, and this distop has version {}.", path,
         plugin->version, DISTOP_PLUGIN_VERSION);
  }
  try {
    for (int i = 0; i < plugin->op_count; ++i) register_op(adopt(plugin->ops[i]));
  } catch (const Error& error) {
    fail(error.code(), "", "the plugin {}: {}", path, error.what());
  }
}

}  // namespace distop

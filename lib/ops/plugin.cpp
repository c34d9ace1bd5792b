#include "ops/plugin.hpp"

#include <distop/plugin.h>
#include <dlfcn.h>

#include <span>

#include "core/turns.hpp"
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

  Index index_of(char letter) const { return static_cast<Index>(letters.find(letter)); }
  Dims indices_of(const std::string& text) const {
    Dims indices;
    for (const char letter : text) {
      if (!indices.contains(index_of(letter))) indices.push_back(index_of(letter));
    }
    return indices;
  }
};

Words list_of(const char* text) {
  std::string plain = text == nullptr ? "" : text;
  std::erase(plain, ' ');
  return split(plain, ',');
}

Loops read_loops(const distop_op& op, const Signature& signature) {
  const std::string text = join(list_of(op.loops), ",");
  const std::size_t arrow = text.find("->");
  Loops loops{.letters = "",
              .operands = split(text.substr(0, arrow), ','),
              .unrelated = list_of(op.unrelated),
              .whole = list_of(op.whole)[0]};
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
         "per dimension, and every letter must come from an input.",
         text, op.name);
  }
  return loops;
}

// Blocks as the plugin takes them.
class PluginBlocks {
 public:
  PluginBlocks(Backend& backend, std::span<const View> views) : backend_(backend), views_(views) {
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
  void download() const {
    for (std::size_t i = 0; i < views_.size(); ++i) {
      const Scratch wide(backend_, DType::float64, views_[i].shape);
      copy(backend_, views_[i], wide.view);
      backend_.download(memory_[i].get(), wide.view.data, wide.view.bytes());
    }
    backend_.synchronize();
  }
  void upload() const {
    for (std::size_t i = 0; i < views_.size(); ++i) {
      const Scratch wide(backend_, DType::float64, views_[i].shape);
      backend_.upload(wide.view.data, memory_[i].get(), wide.view.bytes());
      copy(backend_, wide.view, views_[i]);
    }
    backend_.synchronize();
  }

 private:
  Backend& backend_;
  std::span<const View> views_;
  std::vector<Buffer> memory_;
  std::vector<distop_block> blocks_;
};

void run_plugin(const distop_op& op, const Loops& loops, const Call& call, Direction direction) {
  const PluginBlocks reads(call.backend, call.reads);
  const PluginBlocks writes(call.backend, call.writes);
  reads.download();
  const std::unique_lock turn = take_turn();  // also for its message, which may be a static buffer
  const char* failure = nullptr;
  if (direction == Direction::forward) {
    failure = op.forward(reads.data(), writes.data());
  } else {
    // The ranks along an output's unrelated loop all hold it, so only the first passes its gradient
    // on.
    for (Index output = 0; output < std::ssize(loops.unrelated); ++output) {
      for (const Index loop : loops.indices_of(loops.unrelated[output])) {
        const Range share = call.loops.box().range(static_cast<int>(loop));
        if (share.start > 0 || share.empty()) reads.clear(loops.inputs + output);
      }
    }
    failure = op.backward(reads.data(), reads.data() + loops.inputs, writes.data());
  }
  if (failure != nullptr) {
    fail(Code::runtime, "", "the {} function of the plugin's op {} failed: {}",
         direction == Direction::forward ? "forward" : "backward", op.name, failure);
  }
  writes.upload();
}

// An input needs no shape where earlier ones have given all its loops their lengths.
Dims extents_of(const Loops& loops, const OpRequest& request) {
  Dims extents = Dims::filled(static_cast<int>(loops.letters.size()), -1);
  for (int i = 0; i < loops.inputs; ++i) {
    const Dims own = loops.indices_of(loops.operands[i]);
    const auto is_known = [&](Index loop) { return extents[loop] >= 0; };
    if (own.empty() || (!request.inputs[i].shape && std::ranges::all_of(own, is_known))) continue;
    const Dims& shape = request.shape(i, own.size(), own.size());
    for (int d = 0; d < own.size(); ++d) {
      if (is_known(own[d]) && extents[own[d]] != shape[d]) {
        request.mismatch(i, "loop {} has length {} here, but {} in an earlier input.",
                         loops.operands[i][d], shape[d], extents[own[d]]);
      }
      extents[own[d]] = shape[d];
    }
  }
  return extents;
}

Op describe_plugin_op(const distop_op& plugin_op, const Loops& loops, const OpRequest& request) {
  const auto kernel = [&](std::string name, Direction direction) {
    return Kernel{.name = std::move(name), .reads = {}, .writes = {}, .run = [=](const Call& call) {
                    run_plugin(plugin_op, loops, call, direction);
                  }};
  };
  Kernel forward = kernel(plugin_op.name, Direction::forward);
  Kernel backward = kernel(forward.name + " backward", Direction::backward);
  Op op;
  op.loops = extents_of(loops, request);
  op.needs_boxes = true;
  for (const std::string& letters : loops.operands) {
    const int index = op.add(Operand::along(op.loops, loops.indices_of(letters)));
    Operand& operand = op.operands[index];
    for (std::size_t d = 0; d < letters.size(); ++d) {
      if (loops.whole.find(letters[d]) != std::string::npos) operand.dims[d].loops = {};
    }
    if (index < loops.inputs) {
      forward.reads.emplace_back(index);
      backward.reads.emplace_back(index);
      backward.writes.push_back(grad(index));
    } else {
      operand.unrelated = loops.indices_of(loops.unrelated[index - loops.inputs]);
      forward.writes.emplace_back(index);
      backward.reads.push_back(grad(index));
    }
  }
  op.forward = {forward};
  op.backward = {backward};
  return op;
}

std::vector<Dims> shapes_of_inputs(const Loops& loops, const std::function<Index()>& extent) {
  Dims extents;
  while (extents.size() < std::ssize(loops.letters)) extents.push_back(extent());
  std::vector<Dims> shapes;
  shapes.reserve(loops.inputs);
  for (int i = 0; i < loops.inputs; ++i)
    shapes.push_back(Operand::along(extents, loops.indices_of(loops.operands[i])).shape);
  return shapes;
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
  for (const Dims& shape : shapes_of_inputs(loops, [] { return 4; })) {
    inputs.push_back(
        fmt::format(R"("{}": {{"shape": {}}})", signature.inputs[inputs.size()], to_text(shape)));
  }
  return {
      .name = op.name,
      .summary =
          fmt::format("{} ({})", op.summary == nullptr ? "from a plugin" : op.summary, op.loops),
      .signature = always(signature.inputs, signature.outputs),
      .describe =
          [op, loops](const OpRequest& request) { return describe_plugin_op(op, loops, request); },
      .example = fmt::format(R"("inputs": {{{}}})", join(inputs)),
      .draw =
          [loops](Drawing& drawing) { drawing.shapes = shapes_of_inputs(loops, drawing.extent); }};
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
    for (int i = 0; i < plugin->op_count; ++i) register_plugin_op(adopt(plugin->ops[i]));
  } catch (const Error& error) {
    fail(error.code(), "", "the plugin {}: {}", path, error.what());
  }
}

}  // namespace distop

#include "workers/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstring>
#include <system_error>

namespace distop {
namespace {

struct Lengths {
  std::uint64_t text;
  std::uint64_t data;
};

constexpr std::size_t most_text = 1 << 14;
constexpr std::size_t most_lines = 20;

}  // namespace

Index Packet::add(Array array) {
  arrays.push_back(std::move(array));
  return std::ssize(arrays) - 1;
}

Json Packet::add(const std::vector<Array>& more) {
  Json numbers = Json::array();
  for (const Array& array : more) numbers.push_back(add(array));
  return numbers;
}

Descriptor::Descriptor(int number) : number_(number) {
  if (number < 0)
    fail(Code::runtime, "", "cannot make a socket: {}.", std::system_category().message(errno));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Clock::time_point in_seconds(double seconds) {
  const std::chrono::duration<double> span(std::min(seconds, 1e9));
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(span);
}

void Channel::send(const Packet& message) {
  Words shapes;
  std::size_t bytes = 0;
  for (const Array& array : message.arrays) {
    shapes.push_back(to_text(array.shape));
    bytes += array.values.size() * sizeof(double);
  }
  const std::string text = fmt::format("[{},[{}]]", to_text(message.head), join(shapes));
  const Lengths lengths{text.size(), bytes};
  outgoing_.append(reinterpret_cast<const char*>(&lengths), sizeof lengths).append(text);
  for (const Array& array : message.arrays) {
    if (array.values.empty()) continue;
    outgoing_.append(reinterpret_cast<const char*>(array.values.data()),
                     array.values.size() * sizeof(double));
  }
  write_some();
}

std::optional<Packet> Channel::receive() {
  Lengths lengths{};
  if (incoming_.copy(reinterpret_cast<char*>(&lengths), sizeof lengths) < sizeof lengths ||
      incoming_.size() - sizeof lengths < lengths.text + lengths.data)
    return std::nullopt;
  Json parts = Json::parse(std::string_view(incoming_).substr(sizeof lengths, lengths.text));
  Packet message{std::move(parts[0])};
  std::size_t at = sizeof lengths + lengths.text;
  for (const Json& shape : parts[1]) {
    std::vector<double>& values =
        message.arrays.emplace_back(Array::zeros(Node(shape, "").dims(0))).values;
    at +=
        incoming_.copy(reinterpret_cast<char*>(values.data()), values.size() * sizeof(double), at);
  }
  incoming_.erase(0, at);
  return message;
}

Words Channel::take_lines() {
  // What was printed before a reply has arrived by now. A process may print on for ever.
  constexpr int most_reads = 16;
  for (int n = 0; n < most_reads && read_some(); ++n) {
  }
  Words lines = split(std::exchange(incoming_, {}), '\n');
  std::erase(lines, "");
  if (lines.size() > most_lines) {
    lines.erase(lines.begin(), lines.end() - most_lines);
    lines[0] = "...";
  }
  return lines;
}

void Channel::write_some() {
  const ssize_t count = ::send(socket_.number(), outgoing_.data() + written_,
                               outgoing_.size() - written_, MSG_DONTWAIT | MSG_NOSIGNAL);
  written_ += std::max<ssize_t>(count, 0);
  if (written_ < outgoing_.size()) return;
  outgoing_.clear();
  written_ = 0;
}

bool Channel::read_some() {
  std::array<char, 1 << 16> buffer;
  const ssize_t count = recv(socket_.number(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  is_closed_ |= count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
  if (count <= 0) return false;
  incoming_.append(buffer.data(), count);
  if (carries_text_ && incoming_.size() > most_text)
    incoming_.erase(0, incoming_.size() - most_text);
  return true;
}

void Channel::advance(const std::vector<Channel*>& channels, Clock::time_point deadline) {
  std::vector<pollfd> polled;
  polled.reserve(channels.size());
  for (const Channel* channel : channels) {
    const auto events = static_cast<short>(POLLIN | (channel->outgoing_.empty() ? 0 : POLLOUT));
    polled.push_back({channel->is_closed_ ? -1 : channel->socket_.number(), events, 0});
  }
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  if (poll(polled.data(), polled.size(), static_cast<int>(std::clamp<Index>(left, 0, 1000))) <= 0)
    return;
  for (std::size_t i = 0; i < channels.size(); ++i) {
    if ((polled[i].revents & POLLOUT) != 0) channels[i]->write_some();
    if ((polled[i].revents & ~POLLOUT) != 0) channels[i]->read_some();
  }
}

}  // namespace distop

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "core/array.hpp"
#include "scenario/json.hpp"

namespace distop {

// On the wire: two 64-bit lengths; the JSON [head, shapes]; and the arrays' elements as float64.
struct Packet {
  Json head;  // it names an array by its number
  std::vector<Array> arrays = {};

  Index add(Array array);
  // A list of their numbers.
  Json add(const std::vector<Array>& more);
  Array take(const Json& number) { return std::move(arrays.at(number.get<std::size_t>())); }
};

class Descriptor {
 public:
  // `number` is what a system call has returned, and may be its failure.
  explicit Descriptor(int number);
  ~Descriptor();
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;

  int number() const { return number_; }

 private:
  int number_;
};

using Clock = std::chrono::steady_clock;
Clock::time_point in_seconds(double seconds);

// One end of a local socket. No call blocks, so a process that hangs cannot hold up another.
class Channel {
 public:
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  void send(const Packet& message);
  std::optional<Packet> receive();
  bool is_closed() const { return is_closed_; }

  // From now on it carries what a process prints, of which it keeps only the end.
  void carry_text() { carries_text_ = true; }
  Words take_lines();

  // Waits until any of them can move bytes, or until the deadline, and moves those.
  static void advance(const std::vector<Channel*>& channels, Clock::time_point deadline);

 private:
  void write_some();
  bool read_some();

  Descriptor socket_;
  std::string outgoing_;
  std::size_t written_ = 0;
  std::string incoming_;
  bool is_closed_ = false;
  bool carries_text_ = false;
};

}  // namespace distop

#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

namespace lockstep {

/// The IPv4 address of a host, in numbers.
std::string address_of(const std::string& host);

/// A TCP socket, closed with this object.
class Socket {
 public:
  /// On loopback, or on every interface. Port 0 takes any that is free. A busy port is an InputError.
  static Socket listen(bool on_loopback, int port);
  static Socket connect(const std::string& host, int port);

  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] int release() { return std::exchange(descriptor_, -1); }

  /// Of this end.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;

  /// Empty if nobody comes in time.
  [[nodiscard]] std::optional<Socket> accept(std::chrono::milliseconds patience) const;

  /// Never waits: what a dead or frozen peer cannot take is lost.
  void send(const std::string& bytes) const;

  /// What arrives in that time, which may be nothing. Empty once the other end is closed.
  [[nodiscard]] std::optional<std::string> receive(std::chrono::milliseconds patience) const;

 private:
  explicit Socket(int descriptor);

  [[nodiscard]] bool readable(std::chrono::milliseconds patience) const;
  [[nodiscard]] std::pair<std::string, std::string> name() const;

  int descriptor_;
};

}  // namespace lockstep

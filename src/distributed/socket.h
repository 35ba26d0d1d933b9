#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

namespace lockstep {

/// The IPv4 address of a host, in numbers.
std::string address_of(const std::string& host);

/// Whether one of this machine's interfaces has that host's address.
bool is_this_machine(const std::string& host);

/// A stream socket, closed with this object.
class Socket {
 public:
  /// On every interface. Port 0 takes any that is free. A busy port is an InputError.
  static Socket listen(int port);
  static Socket connect(const std::string& host, int port);

  /// A Unix socket with this name, which no other machine can reach. A busy name is an InputError.
  static Socket listen_locally(const std::string& name);

  /// Empty if nothing of this user's listens there.
  static std::optional<Socket> connect_locally(const std::string& name);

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

  // For Unix sockets:

  /// Whether the other end belongs to this user.
  [[nodiscard]] bool is_own_user() const;
  void send_descriptor(int descriptor) const;

  /// Waits for it. Empty if the other end is closed first.
  [[nodiscard]] std::optional<int> receive_descriptor() const;

 private:
  explicit Socket(int descriptor);

  [[nodiscard]] bool readable(std::chrono::milliseconds patience) const;
  [[nodiscard]] std::pair<std::string, std::string> name() const;

  int descriptor_;
};

}  // namespace lockstep

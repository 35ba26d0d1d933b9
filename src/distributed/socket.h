// The TCP and Unix sockets over which ranks meet, and over which the watchdog hears from them.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <utility>

namespace lockstep {

/// Returns the IPv4 address of a host, such as "10.0.0.7".
std::string address_of(const std::string& host);

/// Whether one of this machine's interfaces has that host's address.
bool is_this_machine(const std::string& host);

/// A stream socket, closed with this object.
class Socket {
 public:
  /// Listens on every interface. Port 0 takes any that is free. A busy port is an InputError.
  static Socket listen(int port);
  static Socket connect(const std::string& host, int port);

  /// Listens on a Unix socket with this name, which no other machine can reach. A busy name is an InputError.
  static Socket listen_locally(const std::string& name);

  /// Returns nothing unless a process of this user listens under that name.
  static std::optional<Socket> connect_locally(const std::string& name);

  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Hands the file descriptor to the caller, who must then close it.
  [[nodiscard]] int release();

  /// These return the address and the port of this end of the connection.
  [[nodiscard]] std::string address() const;
  [[nodiscard]] int port() const;

  /// Waits for a connection. Returns nothing if none comes in time.
  [[nodiscard]] std::optional<Socket> accept(std::chrono::milliseconds patience) const;

  /// Sends without waiting. What a dead or frozen peer cannot take is lost.
  void send(const std::string& bytes) const;

  /// Returns the bytes that arrive in time, which may be "". Returns std::nullopt once the other end is closed.
  [[nodiscard]] std::optional<std::string> receive(std::chrono::milliseconds patience) const;

  // The next three work only on Unix sockets.

  /// Whether the other end belongs to this user.
  [[nodiscard]] bool is_own_user() const;

  /// Shares an open file with the process at the other end.
  void send_descriptor(int descriptor) const;

  /// Waits for a file that the other end shares. Returns nothing if that end is closed first.
  [[nodiscard]] std::optional<int> receive_descriptor() const;

 private:
  explicit Socket(int descriptor);

  [[nodiscard]] bool readable(std::chrono::milliseconds patience) const;

  int descriptor_;
};

}  // namespace lockstep

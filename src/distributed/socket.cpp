#include "distributed/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "core/error.h"
#include "distributed/placement.h"

namespace lockstep {
namespace {

/// With no host, every interface.
std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(const char* host, int port) {
  const addrinfo wanted{.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host, std::to_string(port).c_str(), &wanted, &found) != 0)
    throw Error("cannot find the IPv4 address of {}", host == nullptr ? "this machine" : host);
  return {found, ::freeaddrinfo};
}

/// The address and the port.
std::pair<std::string, std::string> in_numbers(const sockaddr* place, socklen_t length) {
  std::array<char, NI_MAXHOST> host{}, port{};
  ::getnameinfo(place, length, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

}  // namespace

std::string address_of(const std::string& host) {
  const auto place = resolve(host.c_str(), 0);
  return in_numbers(place->ai_addr, place->ai_addrlen).first;
}

Socket Socket::listen(bool on_loopback, int port) {
  const auto place = resolve(on_loopback ? kLoopback : nullptr, port);
  Socket socket(::socket(AF_INET, SOCK_STREAM, 0));
  if (::bind(socket.descriptor_, place->ai_addr, place->ai_addrlen) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0)
    throw InputError("cannot listen on port {}: {}; set MASTER_PORT to a free one", port, std::strerror(errno));
  return socket;
}

Socket Socket::connect(const std::string& host, int port) {
  const auto place = resolve(host.c_str(), port);
  Socket socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.descriptor_, place->ai_addr, place->ai_addrlen) != 0)
    throw Error("cannot reach port {} of {}: {}", port, host, std::strerror(errno));
  return socket;
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const int yes = 1;
  ::setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &yes,
               sizeof yes);  // A last line must be gone before the process is.
}

Socket::~Socket() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

std::pair<std::string, std::string> Socket::name() const {
  sockaddr own{};
  socklen_t length = sizeof own;
  ::getsockname(descriptor_, &own, &length);
  return in_numbers(&own, length);
}

std::string Socket::address() const { return name().first; }

int Socket::port() const { return std::stoi(name().second); }

bool Socket::readable(std::chrono::milliseconds patience) const {
  pollfd watched{descriptor_, POLLIN};
  return ::poll(&watched, 1, static_cast<int>(patience.count())) > 0;
}

std::optional<Socket> Socket::accept(std::chrono::milliseconds patience) const {
  if (!readable(patience)) return std::nullopt;
  return Socket(::accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC));
}

void Socket::send(const std::string& bytes) const {
  ::send(descriptor_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::optional<std::string> Socket::receive(std::chrono::milliseconds patience) const {
  if (!readable(patience)) return "";
  std::array<char, 1 << 14> block{};
  const ssize_t size = ::recv(descriptor_, block.data(), block.size(), 0);
  return size > 0 ? std::optional(std::string(block.data(), size)) : std::nullopt;
}

}  // namespace lockstep

#include "distributed/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <memory>

#include "core/error.h"
#include "distributed/placement.h"

namespace lockstep {
namespace {

/// Looks up the IPv4 address of a host. A null host stands for every interface of this machine.
std::unique_ptr<addrinfo, void (*)(addrinfo*)> resolve(const char* host, int port) {
  const addrinfo wanted{.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(host, std::to_string(port).c_str(), &wanted, &found) != 0) {
    throw Error("cannot find the IPv4 address of {}", host == nullptr ? "this machine" : host);
  }
  return {found, ::freeaddrinfo};
}

/// Returns an address in Linux's abstract namespace, where a name vanishes with its process. Each user has their own
/// names.
sockaddr_un local_address(const std::string& name) {
  sockaddr_un place{.sun_family = AF_UNIX};
  const std::string full_name = fmt::format("lockstep-{}-{}", ::geteuid(), name);
  full_name.copy(&place.sun_path[1], sizeof place.sun_path - 1);  // A leading zero byte selects that namespace.
  return place;
}

/// A message of one byte, with room for a file descriptor beside it.
struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

struct NumericAddress {
  std::string host;
  std::string port;
};

NumericAddress in_numbers(const sockaddr* place, socklen_t length) {
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXHOST> port{};
  ::getnameinfo(place, length, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {.host = host.data(), .port = port.data()};
}

NumericAddress bound_address(int descriptor) {
  sockaddr own{};
  socklen_t length = sizeof own;
  ::getsockname(descriptor, &own, &length);
  return in_numbers(&own, length);
}

/// Returns false on failure, with the cause in errno.
bool bind_and_listen(int descriptor, const sockaddr* place, socklen_t length) {
  return ::bind(descriptor, place, length) == 0 && ::listen(descriptor, SOMAXCONN) == 0;
}

}  // namespace

std::string address_of(const std::string& host) {
  const auto place = resolve(host.c_str(), /*port=*/0);
  return in_numbers(place->ai_addr, place->ai_addrlen).host;
}

bool is_this_machine(const std::string& host) {
  try {
    // A socket can be bound only to an address of this machine.
    const auto place = resolve(host.c_str(), /*port=*/0);
    const int probe = ::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const bool is_ours = ::bind(probe, place->ai_addr, place->ai_addrlen) == 0;
    ::close(probe);
    return is_ours;
  } catch (const Error&) {
    return false;  // A pod's name may not resolve until the pod has started.
  }
}

Socket Socket::listen(int port) {
  const auto place = resolve(nullptr, port);
  Socket socket(::socket(AF_INET, SOCK_STREAM, 0));
  if (!bind_and_listen(socket.descriptor_, place->ai_addr, place->ai_addrlen)) {
    throw InputError("cannot listen on port {}: {}; set MASTER_PORT to a free one", port, std::strerror(errno));
  }
  return socket;
}

Socket Socket::connect(const std::string& host, int port) {
  const auto place = resolve(host.c_str(), port);
  Socket socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.descriptor_, place->ai_addr, place->ai_addrlen) != 0) {
    throw Error("cannot reach port {} of {}: {}", port, host, std::strerror(errno));
  }
  return socket;
}

Socket Socket::listen_locally(const std::string& name) {
  const sockaddr_un place = local_address(name);
  Socket socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!bind_and_listen(socket.descriptor_, reinterpret_cast<const sockaddr*>(&place), sizeof place)) {
    throw InputError("the ranks cannot meet under the name {}: {}; set MASTER_PORT to another number", name,
                     std::strerror(errno));
  }
  return socket;
}

std::optional<Socket> Socket::connect_locally(const std::string& name) {
  const sockaddr_un place = local_address(name);
  Socket socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const bool connected = ::connect(socket.descriptor_, reinterpret_cast<const sockaddr*>(&place), sizeof place) == 0;
  if (!connected || !socket.is_own_user()) return std::nullopt;
  return socket;
}

bool Socket::is_own_user() const {
  ucred peer{};
  socklen_t size = sizeof peer;
  return ::getsockopt(descriptor_, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == ::geteuid();
}

void Socket::send_descriptor(int descriptor) const {
  DescriptorMessage message;
  cmsghdr* header = CMSG_FIRSTHDR(&message.header);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);

  ::sendmsg(descriptor_, &message.header, MSG_NOSIGNAL);
}

std::optional<int> Socket::receive_descriptor() const {
  DescriptorMessage message;
  if (::recvmsg(descriptor_, &message.header, MSG_CMSG_CLOEXEC) <= 0) return std::nullopt;

  const cmsghdr* header = CMSG_FIRSTHDR(&message.header);
  if (header == nullptr) return std::nullopt;

  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return descriptor;
}

Socket::Socket(int descriptor) : descriptor_(descriptor) {
  const int yes = 1;
  ::setsockopt(descriptor_, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  // A rank's last message must leave before its process ends, so nothing is held back.
  ::setsockopt(descriptor_, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

Socket::~Socket() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

int Socket::release() {
  const int descriptor = descriptor_;
  descriptor_ = -1;
  return descriptor;
}

std::string Socket::address() const { return bound_address(descriptor_).host; }

int Socket::port() const { return std::stoi(bound_address(descriptor_).port); }

bool Socket::readable(std::chrono::milliseconds patience) const {
  pollfd watched{.fd = descriptor_, .events = POLLIN};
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
  if (size <= 0) return std::nullopt;
  return std::string(block.data(), size);
}

}  // namespace lockstep

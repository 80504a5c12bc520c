/* A module for TVM's stock RPC server, which forks a process for each client.
 *
 * It describes the machine, and makes that process end well. Left alone, a crashing kernel stops
 * the server from serving anyone, and one that loops for ever outlives its client. */
#include "agent.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>

enum { kMaxDescriptor = 1024 };

static int client = -1;

/* The port of a TCP socket that is listening, or else of one that is not; otherwise 0. */
static int local_port(int descriptor, int listening) {
  struct sockaddr_in6 address; /* IPv4 keeps its port in the same place */
  int accepts;
  if (getsockname(descriptor, (struct sockaddr*)&address, &(socklen_t){sizeof address}) ||
      getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &accepts, &(socklen_t){sizeof accepts}))
    return 0;
  int internet = address.sin6_family == AF_INET || address.sin6_family == AF_INET6;
  return internet && !accepts == !listening ? address.sin6_port : 0;
}

/* The one connection on the server's port; a connection to the tracker may be open too. */
static int find_client(void) {
  int served_port = 0, found = -1, candidates = 0;
  for (int descriptor = 0; descriptor < kMaxDescriptor && !served_port; descriptor++)
    served_port = local_port(descriptor, 1);
  for (int descriptor = 0; descriptor < kMaxDescriptor; descriptor++) {
    int port = local_port(descriptor, 0);
    if (port && (port == served_port || !served_port)) found = descriptor, candidates++;
  }
  return candidates == 1 ? found : -1;
}

static void leave_after_crash(int signal) {
  report_crash(client, signal);
  _exit(0);
}

static void* leave_with_client(void* unused) {
  while (poll(&(struct pollfd){client, POLLRDHUP}, 1, -1) < 0) {}
  _exit(0);
}

static void guard_session(void) {
  static char handler_stack[1 << 17]; /* the crash may be a stack overflow */
  static const int fatal[] = {SIGSEGV, SIGILL, SIGBUS, SIGFPE, SIGABRT, SIGTRAP};
  if (client >= 0 || (client = find_client()) < 0) return;
  sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
  struct sigaction action = {.sa_handler = leave_after_crash, .sa_flags = SA_ONSTACK};
  for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++) sigaction(fatal[i], &action, NULL);
  pthread_t watcher;
  pthread_create(&watcher, NULL, leave_with_client, NULL);
}

PACKED(__tvm_ffi_describe) {
  use_all_cores();
  guard_session();
  return describe(self, args, count, out);
}

#include "channel.hpp"

#include <arpa/inet.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <strings.h>

#include <algorithm>

#include "files.hpp"

namespace edgesift {

static bool is_loopback(const std::string& host) {
  unsigned char address[4];
  return host == "[::1]" || !strcasecmp(host.c_str(), "localhost") ||
         (inet_pton(AF_INET, host.c_str(), address) == 1 && address[0] == 127);
}

std::shared_ptr<grpc::Channel> open_channel(const CascadeOptions& options) {
  const std::string& server = options.server;
  const size_t colon = server.rfind(':');
  if (colon == 0 || colon >= server.size() - 1 || server.find_first_not_of("0123456789", colon + 1) != server.npos ||
      server.find_first_of("/ @") != server.npos)
    throw Error("the server must be given as HOST:PORT, not '" + server + "'");
  if (!std::all_of(options.token.begin(), options.token.end(), [](char each) { return each >= '!' && each <= '~'; }))
    throw Error("the token must be printable ASCII, with no spaces or line ends");

  const bool local = is_loopback(server.substr(0, colon));
  grpc::ChannelArguments settings;
  settings.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, !local);
  settings.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 30'000);
  settings.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  settings.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);

  grpc::SslCredentialsOptions tls;
  if (!options.ca.empty() && (tls.pem_root_certs = read_file(options.ca)).find("CERTIFICATE-----") == std::string::npos)
    throw Error(options.ca.string() + " holds no certificate in PEM form");
  const bool plain = options.ca.empty() && (local || options.insecure);
  return grpc::CreateCustomChannel("dns:///" + server,
                                   plain ? grpc::InsecureChannelCredentials() : grpc::SslCredentials(tls), settings);
}

}  // namespace edgesift

#pragma once

#include <grpcpp/channel.h>

#include "edgesift/cascade.hpp"

namespace edgesift {

// Checks the options that concern the connection, and opens it.
std::shared_ptr<grpc::Channel> open_channel(const CascadeOptions& options);

}  // namespace edgesift

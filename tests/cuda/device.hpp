#pragma once

#include <functional>
#include <string>

// A stand-in for a GPU, which makes the mistakes that a real one forgives visible on the host.
//
// Its memory is unreadable except while its work runs, so a host read crashes. And its work runs
// as late as the API allows, so a missing synchronisation reads stale data.
namespace device {

void enqueue(std::function<void()> work);
bool owns(const void* pointer);
// Ends the process unless the call keeps to what the library's manual demands.
void require(bool condition, const std::string& rule);

}  // namespace device

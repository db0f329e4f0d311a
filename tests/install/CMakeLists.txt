cmake_minimum_required(VERSION 3.16)
project(peer C)

find_package(nearcast 0.1 REQUIRED)

add_executable(shared ../interop/peers/peer.c)
target_link_libraries(shared nearcast::nearcast)

add_executable(static ../interop/peers/peer.c)
target_link_libraries(static nearcast::static)

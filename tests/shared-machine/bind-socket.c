/* bind-socket PATH: leaves a Unix socket at the path, which busybox cannot do. */
#include "../workloads/workload.h"

#include <sys/socket.h>
#include <sys/un.h>

int main(int argc, char **argv)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	usage_unless(argc == 2, "PATH");
	snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
	require(!bind(socket(AF_UNIX, SOCK_STREAM, 0), (struct sockaddr *)&address, sizeof address),
	        argv[1]);
	return 0;
}

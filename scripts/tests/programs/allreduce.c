// SPDX-License-Identifier: GPL-2.0-only
/*
 * An MPI program: sums of a short and a long vector, checked by every rank.
 */
#include <stdio.h>
#include <mpi.h>

#define LONGEST 100000

int main(int argc, char **argv)
{
	static int values[LONGEST];
	int rank, ranks, wrong = 0;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	for (int count = 1; count <= LONGEST; count *= 10) {
		for (int i = 0; i < count; i++)
			values[i] = i + rank;
		MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
		for (int i = 0; i < count; i++)
			wrong += values[i] != ranks * i + ranks * (ranks - 1) / 2;
	}
	printf("rank %d of %d: %d wrong\n", rank, ranks, wrong);
	return MPI_Finalize();
}

// SPDX-License-Identifier: GPL-2.0-only
/*
 * What the verbs promise, and rdma-core's tests do not try: verbs_cases DEVICE CASE.
 */
#include <arpa/inet.h>
#include <sys/resource.h>

#include "verbs.h"

static struct device *device;
static struct end a, b;

static void make_pair(enum ibv_qp_type type)
{
	a = make_end(device, type, 64, NULL);
	b = make_end(device, type, 64, NULL);
	fill(a.buffer, BUFFER_SIZE, 1);
}

static void connect_pair(enum ibv_qp_type type)
{
	make_pair(type);
	join(&a, &b);
}

static void expect_event(enum ibv_event_type type, void *object)
{
	struct ibv_async_event event;

	require(!ibv_get_async_event(device->context, &event));
	ibv_ack_async_event(&event);
	if (event.event_type != type || (void *)event.element.qp != object)
		errx(1, "got the event '%s'", ibv_event_type_str(event.event_type));
}

static void send_and_check(__u32 length, int flags)
{
	struct ibv_sge sge = part(&a, 0, length);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, &b);
	struct ibv_wc wc;

	memset(b.buffer, 0, length);
	require(!post_receive(&b, 7, length));
	wr.send_flags |= flags;
	sge.lkey = flags & IBV_SEND_INLINE ? 0 : sge.lkey;
	require(!run(&a, wr));
	wc = next_completion(&b);
	require(!wc.status && wc.wr_id == 7 && wc.byte_len == length);
	require(!memcmp(a.buffer, b.buffer, length));
}

static void inline_data_of_several_packets(void)
{
	connect_pair(IBV_QPT_RC);
	send_and_check(399, IBV_SEND_INLINE);
}

static void a_reset_qp_keeps_its_number_and_forgets_its_requests(void)
{
	struct ibv_wc wc;

	connect_pair(IBV_QPT_RC);
	for (int round = 0; round < 20; round++) {
		send_and_check(5000, 0);
		require(!post_receive(&b, 1, 1));
		require(!move(&a, IBV_QPS_RESET, 0, 0) && !move(&b, IBV_QPS_RESET, 0, 0));
		require(!ibv_poll_cq(b.cq, 1, &wc));
		join(&a, &b);
	}
}

static void the_error_state_flushes_in_order(void)
{
	struct ibv_sge sge;
	struct ibv_send_wr wr;

	connect_pair(IBV_QPT_RC);
	sge = part(&a, 0, 1);
	wr = request(IBV_WR_SEND, &sge, &b);
	for (wr.wr_id = 0; wr.wr_id < 6; wr.wr_id++) {
		if (wr.wr_id == 3)
			require(!move(&a, IBV_QPS_ERR, 0, 0));
		post(&a, wr);
	}
	for (__u64 id = 0; id < 6; id++) {
		struct ibv_wc wc = next_completion(&a);

		require(wc.wr_id == id && wc.status == IBV_WC_WR_FLUSH_ERR);
	}
	require(!post_receive(&a, 6, 1) && !move(&a, IBV_QPS_ERR, 0, 0));
	require(next_completion(&a).wr_id == 6);
}

static void a_qp_in_rtr_receives_and_says_so(void)
{
	make_pair(IBV_QPT_RC);
	bring_up(&a, IBV_QPS_RTS, b.qp->qp_num, 0);
	bring_up(&b, IBV_QPS_RTR, a.qp->qp_num, 0);
	send_and_check(64, 0);
	expect_event(IBV_EVENT_COMM_EST, b.qp);
}

static void a_qp_denies_what_its_flags_do(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };
	static const int others[] = { IBV_ACCESS_REMOTE_READ, IBV_ACCESS_REMOTE_WRITE };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		struct ibv_sge sge;

		make_pair(IBV_QPT_RC);
		bring_up(&a, IBV_QPS_RTS, b.qp->qp_num, 0);
		bring_up(&b, IBV_QPS_RTS, a.qp->qp_num, others[i]);
		sge = part(&a, 0, 64);
		require(run(&a, request(opcodes[i], &sge, &b)) == IBV_WC_REM_ACCESS_ERR);
		require(is_zero(b.buffer, BUFFER_SIZE) && a.buffer[0]);
		expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);
	}
}

static void an_srq_reports_its_limit_and_survives_a_resize(void)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 3, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(device->pd, &init);
	struct ibv_srq_attr attr = { .max_wr = 100, .srq_limit = 2 };
	struct ibv_sge sge;

	require(srq);
	a = make_end(device, IBV_QPT_RC, 64, NULL);
	b = make_end(device, IBV_QPT_RC, 64, srq);
	join(&a, &b);
	for (int id = 0; id < 3; id++)
		require(!post_receive(&b, id, 64));
	require(post_receive(&b, 3, 64));
	require(!ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT));
	require(!post_receive(&b, 3, 64));

	sge = part(&a, 0, 64);
	for (__u64 id = 0; id < 4; id++) {
		require(!run(&a, request(IBV_WR_SEND, &sge, &b)));
		require(next_completion(&b).wr_id == id);
	}
	expect_event(IBV_EVENT_SRQ_LIMIT_REACHED, srq);
	require(!move(&b, IBV_QPS_ERR, 0, 0));
	expect_event(IBV_EVENT_QP_LAST_WQE_REACHED, b.qp);
}

static void a_cq_grows_with_its_entries_and_reports_an_overflow(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;

	a = make_end(device, IBV_QPT_UC, 3, NULL);
	b = make_end(device, IBV_QPT_UC, 3, NULL);
	join(&a, &b);
	sge = part(&a, 0, 1);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &b);
	for (wr.wr_id = 0; wr.wr_id < 7; wr.wr_id++) {
		if (wr.wr_id == 3)
			require(ibv_resize_cq(a.cq, 1) == EINVAL && !ibv_resize_cq(a.cq, 7));
		post(&a, wr);
	}
	post(&a, wr);
	expect_event(IBV_EVENT_CQ_ERR, a.cq);
	expect_event(IBV_EVENT_QP_FATAL, a.qp);
	for (__u64 id = 0; id < 7; id++)
		require(next_completion(&a).wr_id == id);
}

static void uc_drops_a_bad_message_and_takes_the_next(void)
{
	struct ibv_send_wr wr;
	struct ibv_sge sge;
	struct ibv_wc wc;

	connect_pair(IBV_QPT_UC);
	sge = part(&a, 0, BUFFER_SIZE);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &b);
	wr.wr.rdma.rkey ^= 1;
	require(!run(&a, wr));

	require(!post_receive(&b, 1, 0));
	sge.length = 20000;
	wr = request(IBV_WR_RDMA_WRITE_WITH_IMM, &sge, &b);
	wr.imm_data = htonl(42);
	require(!run(&a, wr));
	wc = next_completion(&b);
	require(!wc.status && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.byte_len == 20000);
	require(ntohl(wc.imm_data) == 42 && !memcmp(a.buffer, b.buffer, 20000));
	require(is_zero(b.buffer + 20000, BUFFER_SIZE - 20000));
	send_and_check(3000, 0);
	require(run(&a, request(IBV_WR_RDMA_READ, &sge, &b)) == IBV_WC_LOC_QP_OP_ERR);
}

static __u32 bind_window(struct ibv_mw *mw, size_t offset, size_t length, int access)
{
	struct ibv_send_wr wr = {
		.opcode = IBV_WR_BIND_MW,
		.send_flags = IBV_SEND_SIGNALED,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey),
			     { b.mr, (uintptr_t)b.buffer + offset, length, access } },
	};

	require(!run(&b, wr));
	mw->rkey = wr.bind_mw.rkey;
	return mw->rkey;
}

static void a_window_opens_its_part_for_its_qp_while_its_region_lasts(void)
{
	for (int fault = 0; fault < 3; fault++) {
		struct ibv_mw *mw = ibv_alloc_mw(device->pd, IBV_MW_TYPE_2);
		struct ibv_send_wr wr;
		struct ibv_sge sge;

		connect_pair(IBV_QPT_RC);
		sge = part(&a, 0, 5000);
		wr = request(IBV_WR_RDMA_WRITE, &sge, &b);
		wr.wr.rdma.remote_addr = 0;
		wr.wr.rdma.rkey = bind_window(mw, 100, 5000, REMOTE_ALL | IBV_ACCESS_ZERO_BASED);
		require(!run(&a, wr));
		require(is_zero(b.buffer, 100) && !memcmp(a.buffer, b.buffer + 100, 5000));
		wr.opcode = IBV_WR_RDMA_READ;
		sge.addr += 5000;
		require(!run(&a, wr) && !memcmp(a.buffer, a.buffer + 5000, 5000));

		if (fault == 0)
			wr.wr.rdma.remote_addr++;
		if (fault == 1)
			require(!ibv_dereg_mr(b.mr));
		if (fault == 2) {
			connect_pair(IBV_QPT_RC);
			sge = part(&a, 0, 5000);
		}
		require(run(&a, wr) == IBV_WC_REM_ACCESS_ERR);
		expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);
	}
}

/* The library has no call for this on such a device, so the command is written by hand. */
static void a_region_is_registered_again_with_other_rights(void)
{
	struct ib_uverbs_rereg_mr_resp keys;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_rereg_mr body;
	} command = {
		{ IB_USER_VERBS_CMD_REREG_MR, sizeof(command) / 4, sizeof(keys) / 4 },
		{ .response = (uintptr_t)&keys, .flags = IBV_REREG_MR_CHANGE_ACCESS,
		  .access_flags = IBV_ACCESS_REMOTE_READ },
	};
	struct ibv_sge sge;

	connect_pair(IBV_QPT_RC);
	command.body.mr_handle = a.mr->handle;
	require(write(device->context->cmd_fd, &command, sizeof(command)) == sizeof(command));
	a.mr->rkey = keys.rkey;
	sge = part(&b, 0, BUFFER_SIZE);
	require(!run(&b, request(IBV_WR_RDMA_READ, &sge, &a)));
	require(!memcmp(a.buffer, b.buffer, BUFFER_SIZE));
	require(run(&b, request(IBV_WR_RDMA_WRITE, &sge, &a)) == IBV_WC_REM_ACCESS_ERR);
}

static void send_datagram(struct ibv_ah *ah, __u32 qpn, __u32 length)
{
	struct ibv_sge sge = part(&a, 1000, length);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &sge, &b);

	wr.wr.ud.ah = ah;
	wr.wr.ud.remote_qpn = qpn;
	wr.wr.ud.remote_qkey = QKEY;
	require(ah && !run(&a, wr));
}

static void every_member_of_a_group_gets_a_copy_until_it_leaves(void)
{
	struct ibv_ah_attr group = device->self;
	struct end c = make_end(device, IBV_QPT_UD, 64, NULL);
	struct ibv_ah *ah;
	struct ibv_wc wc;

	inet_pton(AF_INET6, "::ffff:233.252.0.1", &group.grh.dgid);
	make_pair(IBV_QPT_UD);
	require(!ibv_attach_mcast(b.qp, &group.grh.dgid, 0));
	join(&a, &b);
	bring_up(&c, IBV_QPS_RTR, 0, 0);
	require(!ibv_attach_mcast(c.qp, &group.grh.dgid, 0));
	for (int i = 0; i < 2; i++)
		require(!post_receive(&b, i, 200) && !post_receive(&c, i, 200));

	ah = ibv_create_ah(device->pd, &group);
	send_datagram(ah, 0xffffff, 100);
	wc = next_completion(&b);
	require(wc.byte_len == 140 && wc.src_qp == a.qp->qp_num && wc.wc_flags & IBV_WC_GRH);
	require(next_completion(&c).byte_len == 140);
	require(!memcmp(c.buffer + 40, a.buffer + 1000, 100));

	require(!ibv_detach_mcast(b.qp, &group.grh.dgid, 0));
	send_datagram(ah, 0xffffff, 10);
	require(next_completion(&c).byte_len == 50);
	send_datagram(ibv_create_ah(device->pd, &device->self), b.qp->qp_num, 20);
	wc = next_completion(&b);
	require(wc.byte_len == 60);
	require(ibv_create_ah_from_wc(device->pd, &wc, (struct ibv_grh *)b.buffer, 1));
}

static void what_is_not_offered_is_refused(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD };
	struct ibv_sge sge;
	struct ibv_send_wr wr, *bad;

	make_pair(IBV_QPT_RC);
	sge = part(&a, 0, 1);
	wr = request(IBV_WR_RDMA_WRITE, &sge, &b);
	require(ibv_post_send(a.qp, &wr, &bad) == EINVAL);
	require(move(&a, IBV_QPS_RTS, 0, 0) == EINVAL);
	join(&a, &b);
	require(ibv_modify_qp(a.qp, &attr, IBV_QP_STATE) == EOPNOTSUPP);
	require(!ibv_reg_mr(device->pd, a.buffer, 1, IBV_ACCESS_ON_DEMAND) && errno == EOPNOTSUPP);
	send_and_check(1, 0);
	require(is_zero(b.buffer + 1, BUFFER_SIZE - 1));

	wr.send_flags |= IBV_SEND_IP_CSUM;
	require(run(&a, wr) == IBV_WC_LOC_QP_OP_ERR);
}

/* Key 1 is what kernel ULPs have for mapped memory. */
static void no_key_opens_the_kernel(void)
{
	unsigned long long kernel = 0;
	FILE *symbols = popen("grep -w -e linux_banner -e _stext /proc/kallsyms | sort -r", "r");

	require(fscanf(symbols, "%llx", &kernel) == 1 && kernel);
	pclose(symbols);
	for (__u32 key = 0; key < 3; key++) {
		struct ibv_sge sge = { kernel, 64, key };
		struct ibv_send_wr wr;

		connect_pair(IBV_QPT_RC);
		require(run(&a, request(IBV_WR_RDMA_WRITE, &sge, &b)) == IBV_WC_LOC_PROT_ERR);
		require(is_zero(b.buffer, BUFFER_SIZE));

		connect_pair(IBV_QPT_RC);
		sge = part(&b, 0, 64);
		wr = request(IBV_WR_RDMA_READ, &sge, &a);
		wr.wr.rdma.remote_addr = kernel;
		wr.wr.rdma.rkey = key;
		require(run(&b, wr) == IBV_WC_REM_ACCESS_ERR && is_zero(b.buffer, BUFFER_SIZE));
		expect_event(IBV_EVENT_QP_ACCESS_ERR, a.qp);
	}
}

static void the_keys_of_another_pd_open_nothing(void)
{
	struct device *other = open_device(ibv_get_device_name(device->context->device));
	struct end victim = make_end(other, IBV_QPT_RC, 1, NULL);
	struct ibv_send_wr invalidate = { .opcode = IBV_WR_LOCAL_INV };
	struct ibv_sge sge;

	connect_pair(IBV_QPT_RC);
	sge = part(&a, 0, 64);
	require(run(&a, request(IBV_WR_RDMA_WRITE, &sge, &victim)) == IBV_WC_REM_ACCESS_ERR);
	expect_event(IBV_EVENT_QP_ACCESS_ERR, b.qp);

	connect_pair(IBV_QPT_RC);
	sge = part(&victim, 0, 64);
	require(run(&b, request(IBV_WR_RDMA_READ, &sge, &a)) == IBV_WC_LOC_PROT_ERR);
	require(is_zero(victim.buffer, BUFFER_SIZE));

	connect_pair(IBV_QPT_RC);
	invalidate.invalidate_rkey = victim.mr->rkey;
	require(run(&a, invalidate) == IBV_WC_LOC_QP_OP_ERR);
}

static void regions_and_queues_count_as_locked_memory(void)
{
	struct rlimit limit = { 1 << 20, 1 << 20 };
	char *memory = malloc(2 << 20);
	struct ibv_cq *cq;
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long pinned;

	while (fgets(line, sizeof(line), status) && sscanf(line, "VmPin: %ld", &pinned) != 1)
		;
	limit.rlim_cur += pinned * 1024;
	limit.rlim_max = limit.rlim_cur;
	require(!setrlimit(RLIMIT_MEMLOCK, &limit) && !setuid(65534));
	require(!ibv_reg_mr(device->pd, memory, 2 << 20, 0) && errno == ENOMEM);
	require(!ibv_create_cq(device->context, 30000, NULL, NULL, 0) && errno == ENOMEM);
	for (int i = 0; i < 8; i++) {
		cq = ibv_create_cq(device->context, 8000, NULL, NULL, 0);
		require(cq && !ibv_destroy_cq(cq));
	}
}

#define CASE(function) { #function, function }

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(inline_data_of_several_packets),
	CASE(a_reset_qp_keeps_its_number_and_forgets_its_requests),
	CASE(the_error_state_flushes_in_order),
	CASE(a_qp_in_rtr_receives_and_says_so),
	CASE(a_qp_denies_what_its_flags_do),
	CASE(an_srq_reports_its_limit_and_survives_a_resize),
	CASE(a_cq_grows_with_its_entries_and_reports_an_overflow),
	CASE(uc_drops_a_bad_message_and_takes_the_next),
	CASE(a_window_opens_its_part_for_its_qp_while_its_region_lasts),
	CASE(a_region_is_registered_again_with_other_rights),
	CASE(every_member_of_a_group_gets_a_copy_until_it_leaves),
	CASE(what_is_not_offered_is_refused),
	CASE(no_key_opens_the_kernel),
	CASE(the_keys_of_another_pd_open_nothing),
	CASE(regions_and_queues_count_as_locked_memory),
};

int main(int argc, char **argv)
{
	require(argc == 3);
	device = open_device(argv[1]);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (strcmp(argv[2], cases[i].name))
			continue;
		cases[i].run();
		return 0;
	}
	errx(2, "no such case");
}

package main

import (
	"context"
	"errors"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

// cluster keeps its members in a folder, where the guests add them and say whether they run.
type cluster struct {
	folder string
	lock   sync.Mutex
	leader uint64
	// store is the real etcd, which has the cluster's objects.
	store pb.MaintenanceClient
}

// view is the cluster at one moment. Without a quorum its leader is 0.
type view struct {
	members []*pb.Member
	up      []uint64
	leader  uint64
}

func id(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

func (c *cluster) isUp(name string) bool {
	file, err := os.Stat(filepath.Join(c.folder, name))
	return err == nil && file.Size() > 0
}

// look elects a new leader if the last one is gone.
func (c *cluster) look() (view, error) {
	c.lock.Lock()
	defer c.lock.Unlock()
	files, err := os.ReadDir(c.folder)
	var now view
	for _, file := range files {
		name := file.Name()
		now.members = append(now.members, &pb.Member{ID: id(name), Name: name})
		if c.isUp(name) {
			now.up = append(now.up, id(name))
		}
	}
	if len(now.up) <= len(now.members)/2 {
		c.leader = 0
	} else if !slices.Contains(now.up, c.leader) {
		c.leader = now.up[0]
	}
	now.leader = c.leader
	return now, err
}

// agree is look for a request that goes through Raft.
func (c *cluster) agree() (view, error) {
	now, err := c.look()
	if err == nil && now.leader == 0 {
		err = rpctypes.ErrGRPCNoLeader
	}
	return now, err
}

// member answers for one pod.
type member struct {
	pb.UnimplementedClusterServer
	pb.UnimplementedMaintenanceServer
	name    string
	cluster *cluster
}

func (m *member) header() *pb.ResponseHeader {
	return &pb.ResponseHeader{ClusterId: id(m.cluster.folder), MemberId: id(m.name)}
}

func (m *member) Status(ctx context.Context, request *pb.StatusRequest) (*pb.StatusResponse, error) {
	stored, err := m.cluster.store.Status(ctx, request)
	if err != nil {
		return nil, err
	}
	header := m.header()
	header.Revision = stored.Header.Revision
	now, err := m.cluster.look()
	return &pb.StatusResponse{Header: header, Leader: now.leader}, err
}

func (m *member) Snapshot(request *pb.SnapshotRequest, client pb.Maintenance_SnapshotServer) error {
	pieces, err := m.cluster.store.Snapshot(client.Context(), request)
	for err == nil {
		var piece *pb.SnapshotResponse
		if piece, err = pieces.Recv(); err == nil {
			err = client.Send(piece)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (m *member) Alarm(context.Context, *pb.AlarmRequest) (*pb.AlarmResponse, error) {
	_, err := m.cluster.agree()
	return &pb.AlarmResponse{Header: m.header()}, err
}

func (m *member) MemberList(context.Context, *pb.MemberListRequest) (*pb.MemberListResponse, error) {
	now, err := m.cluster.agree()
	return &pb.MemberListResponse{Header: m.header(), Members: now.members}, err
}

func (m *member) MemberRemove(_ context.Context, request *pb.MemberRemoveRequest) (*pb.MemberRemoveResponse, error) {
	now, err := m.cluster.agree()
	if err != nil {
		return nil, err
	}
	index := slices.IndexFunc(now.members, func(it *pb.Member) bool { return it.ID == request.ID })
	if index < 0 {
		return nil, rpctypes.ErrGRPCMemberNotFound
	}
	name := now.members[index].Name
	members := slices.Delete(now.members, index, index+1)
	up := slices.DeleteFunc(now.up, func(it uint64) bool { return it == request.ID })
	// etcd's strict reconfiguration check.
	if len(up) <= len(members)/2 {
		return nil, rpctypes.ErrGRPCUnhealthy
	}
	err = os.Remove(filepath.Join(m.cluster.folder, name))
	return &pb.MemberRemoveResponse{Header: m.header(), Members: members}, err
}

func (m *member) MoveLeader(_ context.Context, request *pb.MoveLeaderRequest) (*pb.MoveLeaderResponse, error) {
	now, err := m.cluster.agree()
	switch {
	case err != nil:
		return nil, err
	case now.leader != id(m.name):
		return nil, rpctypes.ErrGRPCNotLeader
	case !slices.Contains(now.up, request.TargetID):
		return nil, rpctypes.ErrGRPCBadLeaderTransferee
	}
	m.cluster.lock.Lock()
	defer m.cluster.lock.Unlock()
	m.cluster.leader = request.TargetID
	return &pb.MoveLeaderResponse{Header: m.header()}, nil
}

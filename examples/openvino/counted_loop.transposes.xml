<?xml version="1.0"?>
<net name="counted_loop" version="11">
	<layers>
		<layer id="0" name="n" type="Parameter" version="opset1">
			<data shape="" element_type="i64" />
			<output>
				<port id="0" precision="I64" names="n" />
			</output>
		</layer>
		<layer id="1" name="x" type="Parameter" version="opset1">
			<data shape="2,5,3" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="x">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="2" name="s0" type="Parameter" version="opset1">
			<data shape="2,3" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="s0">
					<dim>2</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="3" name="floor" type="Parameter" version="opset1">
			<data shape="3" element_type="f32" />
			<output>
				<port id="0" precision="FP32" names="floor">
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="4" name="Constant_75" type="Const" version="opset1">
			<data element_type="f32" shape="3,3" offset="0" size="36" />
			<output>
				<port id="0" precision="FP32">
					<dim>3</dim>
					<dim>3</dim>
				</port>
			</output>
		</layer>
		<layer id="5" name="Const_5" type="Const" version="opset1">
			<data element_type="boolean" shape="" offset="36" size="1" />
			<output>
				<port id="0" precision="BOOL" />
			</output>
		</layer>
		<layer id="6" name="Loop_68" type="Loop" version="opset5">
			<input>
				<port id="0" precision="I64" />
				<port id="1" precision="BOOL" />
				<port id="2" precision="FP32">
					<dim>2</dim>
					<dim>3</dim>
				</port>
				<port id="3" precision="FP32">
					<dim>2</dim>
					<dim>5</dim>
					<dim>3</dim>
				</port>
				<port id="4" precision="FP32">
					<dim>3</dim>
					<dim>3</dim>
				</port>
				<port id="5" precision="FP32">
					<dim>3</dim>
				</port>
			</input>
			<output>
				<port id="6" precision="FP32" names="y1">
					<dim>2</dim>
					<dim>3</dim>
				</port>
				<port id="7" precision="FP32" names="y0">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>3</dim>
				</port>
			</output>
			<port_map>
				<input external_port_id="2" internal_layer_id="0" />
				<input external_port_id="3" internal_layer_id="1" axis="1" start="0" end="-1" stride="1" part_size="1" />
				<input external_port_id="4" internal_layer_id="2" />
				<input external_port_id="5" internal_layer_id="3" />
				<output external_port_id="6" internal_layer_id="12" />
				<output external_port_id="7" internal_layer_id="13" axis="1" start="0" end="-1" stride="1" part_size="1" />
				<output external_port_id="-1" internal_layer_id="14" purpose="execution_condition" />
			</port_map>
			<back_edges>
				<edge from-layer="12" to-layer="0" />
			</back_edges>
			<body>
				<layers>
					<layer id="0" name="Parameter_77" type="Parameter" version="opset1">
						<data shape="2,3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_77">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="1" name="Parameter_71" type="Parameter" version="opset1">
						<data shape="2,1,3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_71">
								<dim>2</dim>
								<dim>1</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="2" name="Parameter_76" type="Parameter" version="opset1">
						<data shape="3,3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_76">
								<dim>3</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="3" name="Parameter_80" type="Parameter" version="opset1">
						<data shape="3" element_type="f32" />
						<output>
							<port id="0" precision="FP32" names="Parameter_80">
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="4" name="MatMul_78" type="MatMul" version="opset1">
						<data transpose_a="false" transpose_b="false" />
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>3</dim>
								<dim>3</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="5" name="Const_5" type="Const" version="opset1">
						<data element_type="i64" shape="1" offset="40" size="8" />
						<output>
							<port id="0" precision="I64">
								<dim>1</dim>
							</port>
						</output>
					</layer>
					<layer id="6" name="Squeeze_6" type="Squeeze" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>1</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="I64">
								<dim>1</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="7" name="Add_79" type="Add" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="8" name="Maximum_81" type="Maximum" version="opset1">
						<data auto_broadcast="numpy" />
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="FP32">
								<dim>3</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32" names="Result_82">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="9" name="Const_9" type="Const" version="opset1">
						<data element_type="boolean" shape="" offset="36" size="1" />
						<output>
							<port id="0" precision="BOOL" />
						</output>
					</layer>
					<layer id="10" name="Const_10" type="Const" version="opset1">
						<data element_type="i64" shape="1" offset="40" size="8" />
						<output>
							<port id="0" precision="I64">
								<dim>1</dim>
							</port>
						</output>
					</layer>
					<layer id="11" name="Unsqueeze_11" type="Unsqueeze" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
							<port id="1" precision="I64">
								<dim>1</dim>
							</port>
						</input>
						<output>
							<port id="2" precision="FP32">
								<dim>2</dim>
								<dim>1</dim>
								<dim>3</dim>
							</port>
						</output>
					</layer>
					<layer id="12" name="Result_12" type="Result" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>3</dim>
							</port>
						</input>
					</layer>
					<layer id="13" name="Result_13" type="Result" version="opset1">
						<input>
							<port id="0" precision="FP32">
								<dim>2</dim>
								<dim>1</dim>
								<dim>3</dim>
							</port>
						</input>
					</layer>
					<layer id="14" name="Result_14" type="Result" version="opset1">
						<input>
							<port id="0" precision="BOOL" />
						</input>
					</layer>
				</layers>
				<edges>
					<edge from-layer="0" from-port="0" to-layer="4" to-port="0" />
					<edge from-layer="2" from-port="0" to-layer="4" to-port="1" />
					<edge from-layer="1" from-port="0" to-layer="6" to-port="0" />
					<edge from-layer="5" from-port="0" to-layer="6" to-port="1" />
					<edge from-layer="4" from-port="2" to-layer="7" to-port="0" />
					<edge from-layer="6" from-port="2" to-layer="7" to-port="1" />
					<edge from-layer="7" from-port="2" to-layer="8" to-port="0" />
					<edge from-layer="3" from-port="0" to-layer="8" to-port="1" />
					<edge from-layer="8" from-port="2" to-layer="11" to-port="0" />
					<edge from-layer="10" from-port="0" to-layer="11" to-port="1" />
					<edge from-layer="8" from-port="2" to-layer="12" to-port="0" />
					<edge from-layer="11" from-port="2" to-layer="13" to-port="0" />
					<edge from-layer="9" from-port="0" to-layer="14" to-port="0" />
				</edges>
			</body>
		</layer>
		<layer id="7" name="y0" type="Result" version="opset1" output_names="y0">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>-1</dim>
					<dim>3</dim>
				</port>
			</input>
		</layer>
		<layer id="8" name="y1" type="Result" version="opset1" output_names="y1">
			<input>
				<port id="0" precision="FP32">
					<dim>2</dim>
					<dim>3</dim>
				</port>
			</input>
		</layer>
	</layers>
	<edges>
		<edge from-layer="0" from-port="0" to-layer="6" to-port="0" />
		<edge from-layer="5" from-port="0" to-layer="6" to-port="1" />
		<edge from-layer="2" from-port="0" to-layer="6" to-port="2" />
		<edge from-layer="1" from-port="0" to-layer="6" to-port="3" />
		<edge from-layer="4" from-port="0" to-layer="6" to-port="4" />
		<edge from-layer="3" from-port="0" to-layer="6" to-port="5" />
		<edge from-layer="6" from-port="7" to-layer="7" to-port="0" />
		<edge from-layer="6" from-port="6" to-layer="8" to-port="0" />
	</edges>
	<rt_info>
		<info name="OpenVINO Runtime" value="2026.5.1-23908-ab249a03430-releases/2026/5.1" />
	</rt_info>
</net>
